"""`fundusd detect`, `evaluate`, `label` and `train`."""

import csv
import io
import operator
import os
import pty
import signal
import subprocess
import time

import cv2
import numpy as np
import pytest
from tests.rig import camera
from tests.rig.daemon import SABOTEUR
from tests.rig.programs import FUNDUSD, fundusd, is_alive, records, until, validation_errors

from fundus_detector import detect
from fundus_detector.labelling import arches
from fundus_detector.labelling.arches import ArchTeacher, write_arch_labels
from fundus_detector.labels import read_labels
from fundus_detector.method import SHIPPED_MODELS
from fundus_detector.network.views import FAN
from fundusd.config import DEFAULT_KINDS
from fundusd.errors import UnreadableError
from fundusd.processes.pool import Pool, spread


def names(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_outputs_mirror_the_folders_and_are_not_scanned_and_a_bad_file_stops_nothing(tmp_path):
    files = {
        "a/x.jpg": camera.jpeg(),
        "b/x.dcm": camera.photograph(),
        "b/bad.jpg": camera.jpeg()[:5000],
        "crash.jpg": camera.poisoned("CRASH"),
        "notes.txt": b"text",
        "._x.jpg": b"\0",
    }
    for name, content in files.items():
        camera.save(content, tmp_path / name)
    (tmp_path / "a/loop").symlink_to(tmp_path)
    for _ in range(2):
        done = fundusd(
            "detect",
            ".",
            "--output",
            "out",
            "--format",
            "jsonl",
            "--jobs",
            1,
            status=1,
            cwd=tmp_path,
            env=os.environ | SABOTEUR,
        )
        assert [(r["source"], r["status"], r["reason"]) for r in records(done)] == [
            ("a/x.jpg", "ok", None),
            ("b/bad.jpg", "error", "the JPEG data is cut off or damaged"),
            ("b/x.dcm", "ok", None),
            ("crash.jpg", "error", "reading it crashed, or took longer than 60 s"),
        ]
    dicom = {
        f"b/x.dcm.{end}"
        for end in ("mask.png", "picture.jpg", *(f"{kind}.dcm" for kind in DEFAULT_KINDS))
    }
    assert all(validation_errors(file) == [] for file in (tmp_path / "out/b").glob("*.dcm"))
    assert names(tmp_path / "out") == {"a/x.jpg.mask.png", "a/x.jpg.picture.jpg", *dicom}
    mask = cv2.imread(tmp_path / "out/a/x.jpg.mask.png", cv2.IMREAD_UNCHANGED)
    assert (
        mask.shape == (camera.SIZE,) * 2
        and set(np.unique(mask)) == {0, 255}
        and mask[camera.DISC[::-1]]
    )
    found = detect(camera.retina())
    assert (records(done)[0]["fovea"]["x"], records(done)[0]["model"]) == (
        pytest.approx(found.fovea.x, abs=1),
        found.model,
    )

    camera.save(camera.jpeg(camera.retina() * 0), tmp_path / "a/x.jpg")
    fundusd("detect", "a/x.jpg", "--output", "out/a", cwd=tmp_path)
    assert names(tmp_path / "out/a") == {"x.jpg.picture.jpg"}


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ([".", "--output", "."], "must not be one of the folders"),
        (["x.jpg", "x.jpg.mask.png", "--output", "."], "would land on an input"),
        (["x.jpg", "--explain"], "needs --output"),
        (["x.jpg", "--model", "."], "holds no network model"),
        (["empty"], "No DICOM file or picture"),
    ],
)
def test_a_wrong_call_exits_with_2_and_writes_nothing(tmp_path, call, cause):
    for name in ("x.jpg", "x.jpg.mask.png"):
        camera.save(camera.jpeg(), tmp_path / name)
    (tmp_path / "empty").mkdir()
    assert cause in fundusd("detect", *call, status=2, cwd=tmp_path).stderr
    assert [(tmp_path / name).read_bytes() for name in names(tmp_path)] == [camera.jpeg()] * 2


def test_a_file_name_stays_text_and_a_terminal_gets_a_progress_bar(tmp_path):
    camera.save(camera.photograph(ImageLaterality="R"), tmp_path / "=1+1\x1b")
    screen, terminal = pty.openpty()
    call = [*FUNDUSD, "detect", ".", "missing", "--format", "csv"]
    done = subprocess.run(
        call,
        stdout=subprocess.PIPE,
        stderr=terminal,
        text=True,
        cwd=tmp_path,
        env=os.environ | {"TERM": "xterm"},
    )
    assert "Detecting" in os.read(screen, 9999).decode(errors="replace")
    os.close(screen), os.close(terminal)
    good, missing = csv.DictReader(io.StringIO(done.stdout))
    assert (good["source"], good["side_value"], good["side_header"]) == (r"'=1+1\x1b", "L", "R")
    assert good["reason"] == "the header says side R but the pixels show L"
    assert (missing["reason"], done.returncode) == (
        "it cannot be read: No such file or directory",
        1,
    )


def test_an_item_that_hangs_costs_only_itself():
    answers = [answer for _, answer in spread(time.sleep, [0, 99, 0], 1, seconds=0.5)]
    assert [type(answer) for answer in answers] == [type(None), UnreadableError, type(None)]


def test_a_process_that_dies_between_items_costs_none_and_other_errors_are_raised():
    pool = Pool(1)
    os.kill(pid := pool.run(operator.call, os.getpid), signal.SIGKILL)
    until(lambda: not is_alive(pid))
    assert pool.run(abs, -3) == 3
    with pytest.raises(ValueError, match="invalid literal"):
        pool.run(int, "three")
    pool.close()


def test_explain_draws_the_steps_of_the_regression(tmp_path):
    file = camera.save(camera.jpeg(), tmp_path / "x.jpg")
    (record,) = records(
        fundusd(
            "detect",
            file,
            "--method",
            "regression",
            "--explain",
            "--output",
            tmp_path / "out",
            "--format",
            "jsonl",
        )
    )
    assert record["method"] == "regression" and record["disc"]["outline_estimated"]
    assert names(tmp_path / "out") >= {
        f"x.jpg.{step}.jpg" for step in ("2-vessels", "4-disc-distance", "5-fovea-search")
    }


def test_evaluate_counts_right_wrong_and_unanswered_and_draws_the_worst(tmp_path):
    camera.save(camera.jpeg(), tmp_path / "<b>.jpg")
    camera.save(camera.jpeg(camera.retina() * 0), tmp_path / "black.jpg")
    cv2.imwrite(
        tmp_path / "disc.png",
        cv2.circle(np.zeros((camera.SIZE,) * 2, np.uint8), camera.DISC, 25, 255, -1),
    )
    (tmp_path / "labels.csv").write_text(
        "image,split,disc_x,disc_y,fovea_x,fovea_y,side,disc_mask\n"
        "<b>.jpg,val,110,323,354,351,L,disc.png\n<b>.jpg,val,110,383,500,351,R,\nblack.jpg,val,9,9,,,,\ngone.jpg,val,,,,,,\n"
    )
    done = fundusd(
        "evaluate", "labels.csv", "--format", "jsonl", "--jobs", 1, cwd=tmp_path, status=1
    )
    assert "gone.jpg: No such file" in done.stderr
    (found,) = records(done)
    expected = {
        "photographs": 3,
        "answered": 2,
        "disc_right": 1,
        "disc_not_answered": 1,
        "fovea_right": 1,
        "fovea_within_quarter_diameter": 1,
        "outline_above_half": 0,
        "confidently_wrong": 1,
        "side_right": 1,
        "side_wrong": 1,
    }
    assert found.items() >= expected.items()
    assert found["outline"] == pytest.approx(0.25, abs=0.05) and 25 < found["disc_mean_error"] < 40
    page = (tmp_path / "evaluation.html").read_text()
    assert (
        page.count("data:image/jpeg") == 3
        and "&lt;b&gt;.jpg" in page
        and "http" not in page.split("base64")[0]
    )


def test_model_labels_are_made_for_unlabelled_training_photographs_that_fit_their_side(tmp_path):
    for name in "abc":
        camera.save(camera.jpeg(), tmp_path / name)
    (tmp_path / "labels.csv").write_text("image,split,side\na,train,L\nb,train,R\nc,test,L\n")
    fits, contradicts = csv.DictReader(
        io.StringIO(fundusd("label", tmp_path / "labels.csv").stdout)
    )
    assert (float(fits["fovea_x"]), float(fits["fovea_y"])) == pytest.approx(camera.FOVEA, abs=8)
    assert (contradicts["image"], contradicts["fovea_x"]) == ("b", "")
    assert fits["note"].startswith("model-labelled")


def test_arches_are_labelled_in_columns_that_training_reads_back(tmp_path):
    camera.save(camera.jpeg(), tmp_path / "a.jpg")
    (tmp_path / "labels.csv").write_text("image,side\na.jpg,L\n")
    # The teacher is not shipped. The tracer has the same outputs, and stands in for it here.
    teacher = ArchTeacher(SHIPPED_MODELS / "tracer.onnx")
    (label,) = read_labels(tmp_path / "labels.csv")
    with pytest.MonkeyPatch.context() as patch, (tmp_path / "made.csv").open("w") as made:
        patch.setattr(arches, "TEACHER_FAN", FAN)
        patch.setattr(arches, "_CELLS", (FAN[0] // 2, FAN[1] // 2))
        write_arch_labels([teacher(label, camera.retina())], tmp_path, made)
    (label,) = read_labels(tmp_path / "labels.csv", [tmp_path / "made.csv"])
    assert np.array(label.points[:2]) == pytest.approx(np.array([camera.DISC, camera.FOVEA]), abs=6)
    assert len(label.points) == 16 and label.points[10][1] < 200 and label.points[15][1] > 580
    assert [len(half) for half in label.arch] == [24, 24]
    done = fundusd(
        "train", "shape", "labels.csv", "--model-labels", "made.csv", cwd=tmp_path, status=2
    )
    assert "more than 28 photographs with p1 to p16" in done.stderr


def test_no_library_makes_an_identity_for_reports_to_its_makers(tmp_path):
    (home := tmp_path / "home").mkdir()
    (photograph := tmp_path / "eye.jpg").write_bytes(camera.jpeg(camera.retina()))
    # Only what a user has: ONNX Runtime keeps quiet by itself where it sees a CI's variables.
    done = fundusd("detect", photograph, env={"HOME": str(home)})
    assert "1 ok" in done.stderr
    assert list(home.rglob("*")) == []
