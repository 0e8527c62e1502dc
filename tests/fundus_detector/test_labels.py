from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from fundus_detector.evaluation.measures import tolerance
from fundus_detector.habits import disc_offsets, without_offset
from fundus_detector.labels import Label, LabelsError, read_labels

CLEAN = "image,split,disc_x,disc_y,side\neyes/a.jpg,val,1.5,2,L\n"


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **more):
        (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
        return read_labels(tmp_path / "labels.csv", **more)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "image;split;disc_x;disc_y;side\neyes/a.jpg;val;1,5;2;L\n",
        "Image\tSPLIT\tDisc X\tDisc Y\tSide\neyes\\a.jpg\tVal\t1.5\t2\tleft\n",
        "Labels, January,,,\n,,,,\n" + CLEAN + ",,,,\n\n",
        'side, image, split, disc_y, disc_x\nOS, "eyes/a.jpg", val , 2, "1,5"',
    ],
)
def test_a_table_as_a_spreadsheet_saves_it_reads_the_same(read, tmp_path, text):
    assert read(text) == [Label(tmp_path / "eyes/a.jpg", split="val", disc=(1.5, 2), side="L")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("1.5", "1,5"), "line 2 has more cells"),
        (CLEAN.replace("1.5", "nan"), 'line 2: disc_x is "nan"'),
        (CLEAN.replace("1.5", '"1,500"'), 'disc_x is "1,500", which could be'),
        (CLEAN.replace("1.5", ""), "both disc_x and disc_y"),
        (CLEAN.replace("val", "tset"), "Write train, val or test"),
        (CLEAN.replace(",L", ",X"), "Write L or R"),
        (CLEAN.replace("disc_y", "disc_x"), "twice"),
        (CLEAN.replace("image", "file"), 'no heading with an "image" column'),
        ("image\n", "lists no photograph"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(read, text, cause):
    with pytest.raises(LabelsError, match=cause):
        read(text)


def test_another_encoding_is_named(read):
    with pytest.raises(LabelsError, match="CSV UTF-8"):
        read(CLEAN, "utf-16")


def test_model_labels_never_replace_a_persons(read, tmp_path):
    (tmp_path / "made.csv").write_text("image,disc_x,disc_y\na,7,7\nb,8,8\n")
    given, made = read("image,disc_x,disc_y\na,1,1\nb,,\n", model_labels=[tmp_path / "made.csv"])
    assert [(one.disc, one.model_labelled) for one in (given, made)] == [
        ((1, 1), False),
        ((8, 8), True),
    ]


def test_about_an_eighth_of_the_patients_is_set_aside_and_nothing_is_learnt_outside_train():
    eyes = [[Label(Path(f"H{n:04}_{eye}.jpg")) for eye in "lr"] for n in range(800)]
    assert all(left.for_tuning == right.for_tuning != left.for_learning for left, right in eyes)
    assert 75 < sum(left.for_tuning for left, _ in eyes) < 125
    assert not any(
        Label(Path(str(n)), split=split).part != split
        or Label(Path(str(n)), split=split).for_learning
        for n in range(50)
        for split in ("val", "test")
    )


def test_the_labellers_offset_comes_from_train_alone_and_is_taken_out_in_any_copys_pixels():
    mask = np.zeros((40, 40, 3), np.uint8)
    mask[10:21, 10:21] = 255
    one = Label(Path("a"), "set", published_scale=4, disc=(14, 18), disc_mask=Path("mask"))
    labels = [one] * 20 + [replace(one, split="test", disc=(0, 0))] * 20
    offsets = disc_offsets(
        [*labels, *[replace(one, source="exact", disc=(15, 15))] * 20], lambda _: mask
    )
    assert {source: step.tolist() for source, step in offsets.items()} == {"set": [-4, 12]}
    assert without_offset(replace(one, published_scale=1), offsets).disc == (18, 6)


def test_right_is_judged_by_the_anatomy_in_a_wide_field_and_never_more_loosely():
    def within(width):
        return tolerance(Label(Path("a"), disc=(0, 0), fovea=(200, 0)), width, None)

    assert (within(630), within(2000)) == (pytest.approx(40), 40)
    assert all(within(width) <= width * 40 / 630 + 1e-9 for width in range(300, 3000, 50))
