"""Stored bytes are checked before use, and what does not belong in the spool stops nothing."""

import os
import time
from pathlib import Path

from tests.rig import camera
from tests.rig.offline import Offline, zero_a_block
from tests.rig.programs import until

from fundus_db import jobs
from fundusd.store import tidying


def test_a_damaged_file_is_neither_forwarded_nor_analysed_and_a_resend_mends_it(
    pacs, running, tmp_path
):
    site = Offline(tmp_path, destinations=[pacs.destination(send=["report", "original"])])
    files = [site.file(camera.native(camera.another_picture(n))) for n in (1, 2)]
    site.receive(*(file.read_bytes() for file in files))
    cut, zeroed = (site.spool.root / job.file for job in site.jobs())
    os.truncate(cut, 9000)
    zero_a_block(zeroed, 700_000)
    for job in running(site).settled():
        assert (job.state, job.reason) == ("failed", "its file in the spool is damaged")
        assert [delivery.state for delivery in job.deliveries] == ["held"]
    assert not pacs.received and len(site.jobs("damaged")) == 2

    site.stop()
    site.receive(*(file.read_bytes() for file in files))
    assert [job.state for job in site.start().settled()] == ["done", "done"]
    assert {file.read_bytes()[-9999:] for file in files} < {one[-9999:] for one in pacs.received}
    assert len(pacs.received) == 4 and not site.jobs("damaged", "held")

    report = site.jobs()[0].deliveries[1].file
    zero_a_block(site.spool.root / report)
    site.command("replay", 1, "--resend")
    assert until(lambda: site.jobs("held"))[0].damage and len(pacs.objects("report")) == 2


def test_a_deep_check_names_each_bad_file_and_puts_its_job_on_the_list(pacs, tmp_path):
    site = Offline(tmp_path, destinations=[pacs.destination()])
    one, two, _ = site.take(*(camera.photograph() for _ in range(3)))
    assert "ok    files: " in site.command("check", "--deep").stdout
    whole = (site.spool.root / one.file).read_bytes()
    zero_a_block(site.spool.root / one.file)
    site.spool.delete([two.deliveries[0].file])
    lines = site.command("check", "--deep", status=1).stdout.splitlines()
    assert [line for line in lines if line.startswith("FAIL")] == [
        f"FAIL  job 1: {one.file} is damaged",
        f"FAIL  job 2: {two.deliveries[0].file} is missing",
    ]
    site.receive(whole)
    assert [job.id for job in site.jobs("damaged")] == [2]


def test_a_job_that_failed_on_time_outs_runs_again_when_it_is_sent_again(tmp_path):
    site, photograph = Offline(tmp_path), camera.photograph()
    site.receive(photograph)
    while job := jobs.claim(site.database):
        jobs.release(site.database, job.id, job.token, "it took longer than 60 s")
    assert [job.state for job in site.jobs()] == ["failed"]
    assert [job.state for job in site.take(photograph)] == ["done"]


def test_what_does_not_belong_in_the_spool_is_named_and_the_rest_goes_on(pacs, running, tmp_path):
    site = Offline(tmp_path, destinations=[pacs.destination(send=["report"])])
    (job,) = site.take(camera.photograph())
    day = (site.spool.root / job.file).parent
    (day / "folder.dcm").mkdir()
    (day / "notes.txt").write_text("Quenneville")
    (day / "loop.dcm").symlink_to("loop.dcm")
    (site.spool.results / "0" / "folder.dcm").mkdir()
    (site.spool.photographs / os.fsdecode(b"\xe9t\xe9")).mkdir()
    camera.save(camera.photograph(PatientID="BY HAND"), day / os.fsdecode(b"M\xfcller.dcm"))
    strays = "folder.dcm", "notes.txt", "loop.dcm", "is not UTF-8"

    said = site.command("backup", tmp_path / "backup").stderr
    assert all(stray in said for stray in strays)
    assert [job.state for job in running(site).settled()] == ["done", "done"]
    assert [report.PatientID for report in pacs.objects()] == ["BY HAND"]
    assert "passed over" in site.log and "ller" not in site.log + site.jobs()[1].file
    found = site.command("check", status=1).stdout
    assert all(stray in found for stray in strays) and found.count("FAIL") == 4


def test_a_folder_is_listed_again_only_once_it_has_changed(tmp_path, monkeypatch):
    site, listed, listing = Offline(tmp_path), [], Path.iterdir
    site.take(camera.photograph())
    monkeypatch.setattr(tidying, "_SETTLED_SECONDS", 0)
    monkeypatch.setattr(Path, "iterdir", lambda path: listed.append(path) or listing(path))

    def tidy():
        listed.clear()
        time.sleep(0.02)  # A tick of the file system's clock.
        site.intake.adopt_orphans()
        tidying.sweep_results(site.spool, site.database)
        return [path.parent.name for path in listed if path.parent != site.spool.root]

    assert (tidy(), tidy()) == (["photographs", "results"], [])
    site.spool.keep(site.file(camera.photograph()), "CAMERA")
    assert tidy() == ["photographs"] and len(site.jobs()) == 2
