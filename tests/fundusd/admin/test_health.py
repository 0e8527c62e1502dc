"""Health follows whether work gets done, and /health, check, the metrics and the pages agree."""

import json
import os
import shutil
import signal
import sqlite3
from contextlib import closing, suppress

import pytest
import requests
from tests.rig import camera
from tests.rig.daemon import Daemon
from tests.rig.offline import Offline
from tests.rig.pacs import Orthanc
from tests.rig.programs import run, small_disk, until

from fundusd.admin.verify import check_disk


def troubles(daemon):
    return "; ".join(json.loads(daemon.get("/health"))["troubles"])


def all_name(daemon, cause):
    until(lambda: cause in troubles(daemon))
    assert json.loads(daemon.get("/health"))["status"] == "degraded"
    metrics = daemon.get("/metrics").splitlines()
    assert "fundusd_healthy 0.0" in metrics
    assert any(line.startswith("fundusd_trouble{") and cause in line for line in metrics)
    lines = daemon.command("check", status=1).stdout.splitlines()
    assert any(line.startswith("FAIL") and cause in line for line in lines), lines


def test_an_orthanc_that_is_full_or_hangs_shows_everywhere_until_it_takes_the_work(
    running, serve, tmp_path
):
    # Its one patient is protected, so that it cannot make room.
    orthanc = running(Orthanc(tmp_path / "orthanc", MaximumPatientCount=1))
    daemon = serve(destinations=[orthanc.destination(send=["report"], timeout_seconds=2)])
    camera.store(orthanc.port, daemon.file(camera.photograph(PatientID="FIRST")))
    (patient,) = orthanc.json("/patients")
    orthanc.post(f"/patients/{patient}/protected", b"1", "PUT")
    daemon.send(camera.photograph())
    all_name(
        daemon, "destination orthanc has not taken some objects: the destination answered A700"
    )

    daemon.command("user", "add", "ida", input="a long password")
    with requests.Session() as browser:
        browser.trust_env = False
        login = {"name": "ida", "password": "a long password"}
        page = browser.post(f"http://127.0.0.1:{daemon.web}/login", login).text
    assert page.index("answered A700") < page.index("<h1>") and "no fault" not in page

    orthanc.post(f"/patients/{patient}/protected", b"0", "PUT")
    daemon.command("queue", "retry")
    until(lambda: not troubles(daemon))
    daemon.command("check")

    orthanc.signal(signal.SIGSTOP)
    try:
        daemon.send(camera.photograph())
        until(lambda: "destination orthanc" in troubles(daemon))
    finally:
        orthanc.signal(signal.SIGCONT)
    daemon.settled()
    until(lambda: not troubles(daemon))


def test_a_pacs_that_takes_the_call_and_never_answers_is_named_also_after_a_stop(pacs, serve):
    pacs.answer = lambda event: until(lambda: not event.assoc.is_established) and 0
    daemon = serve(destinations=[pacs.destination(send=["report"], timeout_seconds=1)])
    daemon.send(camera.photograph())
    all_name(daemon, "timed out before an answer")
    daemon.stop()
    assert "timed out before an answer" in daemon.command("check", status=1).stdout
    # Mended settings must pass, so that `fundusd check && systemctl restart fundusd` restarts.
    daemon.configure(destinations=[pacs.destination(send=["report"], timeout_seconds=9)])
    assert "so restart it" in daemon.command("check").stdout


def test_a_damaged_page_of_the_database_is_named(running, tmp_path):
    site = Offline(tmp_path, destinations=[])
    site.receive(camera.photograph()).close()
    with closing(sqlite3.connect(site.spool.database)) as raw:
        (page,) = raw.execute(
            "SELECT rootpage FROM sqlite_master WHERE name = 'results'"
        ).fetchone()
    with site.spool.database.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(bytes(4096))
    assert "FAIL  database: is damaged" in site.command("check", status=1).stdout
    all_name(running(site), "the database is damaged")


def test_an_emptied_incoming_folder_is_made_again_and_a_lack_of_inodes_is_named(running, tmp_path):
    with small_disk(tmp_path / "disk", 64) as disk:
        run("mount", "-o", "remount,nr_inodes=400", disk)
        daemon = running(Daemon(tmp_path, storage={"directory": str(disk / "s"), "reserve_mb": 1}))
        shutil.rmtree(daemon.spool.incoming.parent)
        assert daemon.send(camera.photograph()) == [0] and daemon.settled()
        with suppress(OSError):
            for number in range(400):
                (disk / f"filler{number}").touch()
        assert daemon.send(camera.photograph()) == [0xA700]
        all_name(daemon, "out of inodes")
        for filler in disk.glob("filler*"):
            filler.unlink()
        assert daemon.send(camera.photograph()) == [0]
        until(lambda: not troubles(daemon))
        daemon.stop()


def test_results_that_cannot_be_written_wait_and_the_cause_is_named(serve):
    daemon = serve()
    (obstacle := daemon.spool.results / "0").touch()
    daemon.send(camera.photograph())
    all_name(daemon, "results cannot be written")
    obstacle.unlink()
    assert [job.state for job in daemon.settled()] == ["done"]
    until(lambda: not troubles(daemon))


def test_check_finds_what_root_left_in_a_folder_of_the_services_user(tmp_path, monkeypatch):
    site = Offline(tmp_path)
    (job,) = site.take(camera.photograph())
    (folder := (site.spool.root / job.file).parent).chmod(0o500)
    if os.geteuid() == 0:
        # Root may use anything, and the tests' user namespace has no other user to become.
        rights = {os.R_OK: 0o400, os.R_OK | os.W_OK: 0o600}
        monkeypatch.setattr(os, "access", lambda p, m: p.stat().st_mode & rights[m] == rights[m])
    (failure,) = (finding for finding in check_disk(site.settings, site.spool) if finding.fix)
    assert folder.name in failure.fact and failure.fix.startswith("chown -R ")
    folder.chmod(0o700)


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_an_export_that_was_cut_off_within_a_row_loses_no_row(tmp_path, form):
    site, table, mark = Offline(tmp_path), tmp_path / "table", tmp_path / "mark"
    export = "export", "--format", form, "--output", table, "--resume", mark
    site.take(camera.photograph())
    site.command(*export)
    before, size = mark.read_bytes(), table.stat().st_size
    site.take(camera.photograph())
    site.command(*export)
    whole = table.read_bytes()
    # As a full disk leaves them.
    mark.write_bytes(before), os.truncate(table, size + 30)
    site.command(*export)
    assert table.read_bytes() == whole
