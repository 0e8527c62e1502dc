"""Long runs of `detect`: on a Dask cluster, and carried on after a stop."""

import json
import os
import subprocess
import sys

import pytest
from tests.rig import camera
from tests.rig.daemon import SABOTEUR
from tests.rig.ports import free_ports
from tests.rig.programs import FUNDUSD, fundusd, records, until

JSONL = "--format", "jsonl"


@pytest.fixture
def archive(tmp_path):
    for number in range(60):
        camera.save(
            camera.jpeg(camera.another_picture(number % 7)), tmp_path / f"in/{number:02}.jpg"
        )
    camera.save(b"\xff\xd8\xff", tmp_path / "in/broken.jpg")
    return tmp_path


def test_a_cluster_that_loses_a_worker_gives_the_same_results_as_a_local_run(archive):
    (port,), started = free_ports(1), []
    camera.save(camera.poisoned("CRASH"), archive / "in/crash.jpg")

    def dask(*arguments):
        command = [
            sys.executable,
            "-m",
            "dask",
            *arguments,
            "--host",
            "127.0.0.1",
            "--no-dashboard",
        ]
        with (archive / "log").open("a") as log:
            started.append(subprocess.Popen(command, stderr=log, env=os.environ | SABOTEUR))

    try:
        dask("scheduler", "--port", str(port), "--dashboard-address", "127.0.0.1:0")
        for nanny in ("--no-nanny", "--nanny"):
            dask(
                "worker",
                f"127.0.0.1:{port}",
                "--nthreads",
                "1",
                nanny,
                "--dashboard-address",
                "127.0.0.1:0",
            )
        until(lambda: (archive / "log").read_text().count("Registered to") == 2)
        command = [
            *FUNDUSD,
            "detect",
            "in",
            *JSONL,
            "--output",
            "out",
            "--cluster",
            f"127.0.0.1:{port}",
        ]
        with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=archive) as run:
            lines = [run.stdout.readline() for _ in range(5)]
            started[1].kill()
            assert len(list(archive.glob("out/*.mask.png"))) < 60
            lines += run.stdout
    finally:
        for process in started:
            process.kill()
            process.wait()
    local = records(
        fundusd("detect", "in", *JSONL, status=1, cwd=archive, env=os.environ | SABOTEUR)
    )
    assert "crashed" in local[-1]["reason"]
    assert [*map(json.loads, lines)] == local and run.returncode == 1
    assert len(list(archive.glob("out/*.mask.png"))) == 60


def test_an_interrupted_run_resumes_and_does_only_what_is_new_or_changed(archive):
    camera.save(camera.poisoned("HANG"), archive / "in/40.jpg")
    call = "detect", "in", *JSONL, "--resume", "journal", "--output", "out"
    with subprocess.Popen(
        [*FUNDUSD, *call], stdout=subprocess.PIPE, cwd=archive, env=os.environ | SABOTEUR
    ) as run:
        first = [json.loads(run.stdout.readline()) for _ in range(40)]
        run.kill()
    written = {path.name: path.stat().st_mtime_ns for path in archive.glob("out/*.mask.png")}
    camera.save(camera.jpeg(), archive / "in/00.jpg")
    again = records(fundusd(*call, status=1, cwd=archive))
    assert len(again) == 61 and again[1:40] == first[1:]
    assert (first[0]["side"]["value"], again[0]["side"]["value"]) == ("R", "L")
    kept = [
        name for name in written if (archive / "out" / name).stat().st_mtime_ns == written[name]
    ]
    assert len(kept) == 39


def test_a_file_that_is_no_journal_is_left_alone(archive):
    before = (archive / "in/00.jpg").read_bytes()
    done = fundusd("detect", "in", "--resume", "in/00.jpg", status=2, cwd=archive)
    assert "cannot serve as a journal" in done.stderr
    assert (archive / "in/00.jpg").read_bytes() == before
