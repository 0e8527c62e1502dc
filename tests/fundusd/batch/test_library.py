"""`fundusd.detect`, `detect_many`, and the page of the manual about them."""

import csv
import io
import json
import math
import pickle
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from tests.rig import camera, programs

import fundusd
from fundus_detector.labels import read_labels

PAGE = (Path(__file__).parents[3] / "docs/python.md").read_text()
FIRST_COLUMNS = (
    "source,status,reason,method,model,width,height,field,disc_x,disc_y,disc_confidence,"
    "disc_in_view,disc_diameter,fovea_x,fovea_y,fovea_confidence,fovea_in_view,side_value,"
    "side_confidence,side_header,disc_fovea_pixels,disc_fovea_disc_diameters,disc_fovea_degrees,"
)


def test_importing_loads_nothing_and_detecting_no_server():
    script = """
import sys, threading, fundusd
assert "numpy" not in sys.modules
fundusd.detect
assert not {"pynetdicom", "sqlalchemy", "uvicorn", "typer", "torch"} & set(sys.modules)
assert threading.active_count() == 1
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_every_kind_of_source_gives_the_same_result_and_is_left_alone(tmp_path):
    rgb, dataset = camera.retina().copy(), camera.native()
    path = camera.save(dataset, tmp_path / "a.dcm")
    results = fundusd.detect_many([rgb, Image.fromarray(rgb), dataset, path, tmp_path], jobs=2)
    rgb[:] = 0
    assert len(results) == 5 and "PixelData" in dataset
    for found in results:
        assert found.landmarks == results[0].landmarks
        assert np.array_equal(found.crop("disc").pixels, results[-1].crop("disc").pixels)
    found = pickle.loads(pickle.dumps(results[3]))
    assert found.mask()[camera.DISC[::-1]] and not found.mask()[camera.FOVEA[::-1]]
    assert Image.open(io.BytesIO(found._repr_jpeg_())).size == found.draw().shape[1::-1]
    path.write_bytes(b"other")
    with pytest.raises(fundusd.UnreadableError, match="has changed"):
        found.crop("disc")


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_pillow_image_keeps_its_pixels_and_its_exif_says_which_way_is_up(orientation):
    image = Image.fromarray(camera.retina())
    image.getexif()[ExifTags.Base.Orientation] = {6: 8, 8: 6}.get(orientation, orientation)
    stored = ImageOps.exif_transpose(image)
    stored.getexif()[ExifTags.Base.Orientation] = orientation
    found = fundusd.detect(stored)
    crop = found.crop("field", camera.SIZE)
    assert found.side.value == "L"
    assert math.dist(crop.from_source(found.disc.point), camera.DISC) < 20
    assert np.asarray(stored)[found.mask()][:, 1].mean() > 120


def test_what_cannot_be_read_or_known_is_an_error(tmp_path):
    for source in (np.zeros((9, 9, 3)), np.zeros((3, 9, 9), np.uint8), tmp_path):
        with pytest.raises(fundusd.UnreadableError):
            fundusd.detect(source)
    sources = [tmp_path / "none", camera.native(ImageLaterality="R"), camera.retina() * 0]
    missing, disputed, black = fundusd.detect_many(sources)
    assert (missing.status, missing.disc, missing._repr_jpeg_()) == ("error", None, None)
    assert list(missing.to_row()) == list(disputed.to_row())
    assert "inner_superior" not in disputed.zones()
    for attempt in (missing.mask, black.mask, black.zones, lambda: disputed.crop("disc", side="R")):
        with pytest.raises(fundusd.LandmarkError):
            attempt()


def test_the_manuals_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    dataset = camera.photograph()
    camera.save(dataset, tmp_path / "photographs/a.dcm")
    camera.save(camera.jpeg(camera.retina()[:, 220:]), tmp_path / "photographs/b.jpg")
    names = {}
    exec("".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)), names)
    assert names["area_mm2"] == pytest.approx(math.pi / 4, rel=0.01)
    assert (names["x"], names["y"]) == pytest.approx(names["found"].fovea.point)
    printed = capsys.readouterr()
    assert re.search(r"# (\[.*\])", PAGE)[1] in printed.out and "2 of 2" in printed.err

    detect, evaluate = (shlex.split(line) for line in re.findall(r"^fundusd (.*)", PAGE, re.M))
    table = programs.fundusd(*detect[:-2], "--jobs", 1).stdout
    Path(detect[-1]).write_text(table)
    assert table.startswith(FIRST_COLUMNS)
    row, no_disc = csv.DictReader(io.StringIO(table))
    found = names["results"][0]
    assert row == {key: "" if v is None else str(v) for key, v in found.to_row().items()}
    assert row["sop_instance_uid"] == dataset.SOPInstanceUID
    for part, values in found.to_dict().items():
        if isinstance(values, dict) and part != "arch":
            assert {f"{part}_{key}" for key in values} - {"disc_outline"} <= row.keys()
    assert "no zones: the" in no_disc["reason"] and not list(Path("out").glob("b.jpg.[zc]*"))
    crop = found.crop("macula")
    assert np.array_equal(Image.open("out/a.dcm.zones.png"), found.zones().subfields())
    assert np.array_equal(Image.open("out/a.dcm.crop-macula.png"), crop.pixels)
    matrix = json.loads(Path("out/a.dcm.crop-macula.json").read_text())["matrix"]
    assert matrix == crop.matrix.tolist()
    assert "2/2 (0 wrong)" in programs.fundusd(*evaluate, "--jobs", 1).stdout


def test_detects_table_is_read_as_labels(tmp_path):
    (tmp_path / "a.csv").write_text(
        "source,status,disc_x,disc_y,disc_in_view,fovea_x,fovea_y,fovea_in_view,side_value\n"
        "'-a.jpg,ok,1,2,False,3,4,False,L\nb.jpg,error,,,,,,,\n"
    )
    (label,) = read_labels(tmp_path / "a.csv")
    assert (label.image, label.source, label.side) == (tmp_path / "-a.jpg", "site", "L")
    assert (label.disc, label.fovea, label.disc_out_of_view) == ((1, 2), None, False)
