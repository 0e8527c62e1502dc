"""Every kind of input, through `detect` and through `serve`, under default settings."""

import math

import pytest
from pydicom import dcmread
from tests.rig import camera
from tests.rig.daemon import Daemon
from tests.rig.inputs import CASES
from tests.rig.programs import fundusd, records

from fundus_db import queries
from fundusd.analysis.result import Result

TOLERANCE = 0.01 * camera.SIZE


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """By name. One that needs a missing program holds the reason to skip."""
    folder, scratch, built = (
        tmp_path_factory.mktemp("inputs"),
        tmp_path_factory.mktemp("scratch"),
        {},
    )
    for name, case in CASES.items():
        try:
            built[name] = camera.save(case.build(scratch), folder / name)
        except pytest.skip.Exception as missing:
            built[name] = missing
    return built


@pytest.fixture(scope="module")
def detected(files):
    done = fundusd("detect", files["clean"].parent, "--format", "jsonl", status=1)
    return {record["source"].rpartition("/")[2]: record for record in records(done)}


@pytest.fixture(scope="module")
def served(files, tmp_path_factory):
    names = [
        name
        for name, file in files.items()
        if CASES[name].dicom and not isinstance(file, BaseException)
    ]
    daemon = Daemon(tmp_path_factory.mktemp("daemon")).start()
    try:
        assert camera.store(daemon.port, *(files[name] for name in names)) == [0] * len(names)
        found = {}
        for name, job in zip(names, daemon.settled(120), strict=True):
            results = queries.results_of(daemon.database, job.id)
            status = "error" if job.state == "failed" else job.state
            found[name] = {"status": status, "reason": job.reason, "disc": None, "fovea": None}
            if results:
                found[name] = Result.from_stored(results[0].analysis).record(name)
            has_report = any("report" in result.objects for result in results)
            assert has_report == (found[name]["status"] in ("ok", "ungradable")), name
            assert dcmread(daemon.spool.root / job.file, stop_before_pixels=True) == dcmread(
                files[name], stop_before_pixels=True
            )
        return found
    finally:
        daemon.stop()


def check(name, files, results):
    if isinstance(files[name], BaseException):
        raise files[name]
    case, record, clean = CASES[name], results[name], results["clean"]

    def is_right(landmark):
        truth, found = (clean[landmark]["x"], clean[landmark]["y"]), record[landmark]
        return bool(found) and any(
            math.dist(move(*truth), (found["x"], found["y"])) <= TOLERANCE for move in case.moves
        )

    def is_absent(landmark):
        return not (record[landmark] and record[landmark]["in_view"])

    if case.expect == "same":
        assert record["status"] == "ok" and is_right("disc") and is_right("fovea"), record
    elif case.expect == "same or none":
        assert all(
            is_right(landmark) or (not record[landmark] and record["reason"])
            for landmark in ("disc", "fovea")
        ), record
    elif case.expect == "no disc":
        assert is_absent("disc") and is_right("fovea"), record
    elif case.expect == "no fovea":
        assert is_absent("fovea") and is_right("disc"), record
    else:
        assert record["status"] in (
            ("ungradable", "skipped") if case.expect == "none" else (case.expect,)
        ), record
        assert record["disc"] is None and record["fovea"] is None
        assert record["reason"] and case.reason in record["reason"]


def test_the_clean_file_has_its_landmarks_where_the_picture_shows_them(detected):
    clean = detected["clean"]
    assert math.dist((clean["disc"]["x"], clean["disc"]["y"]), camera.DISC) < 10
    assert math.dist((clean["fovea"]["x"], clean["fovea"]["y"]), camera.FOVEA) < 10
    assert (clean["side"]["value"], clean["field"]) == ("L", "macula")


@pytest.mark.parametrize("name", CASES)
def test_detect(name, files, detected):
    check(name, files, detected)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.dicom])
def test_serve(name, files, served):
    check(name, files, served)
