"""A UID that comes again, and objects that come back."""

import io

import pytest
from pydicom import dcmread
from tests.rig import camera
from tests.rig.daemon import Daemon
from tests.rig.pacs import Pacs, kind_of, source_of
from tests.rig.programs import records


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    pacs = Pacs().start()
    daemon = Daemon(tmp_path_factory.mktemp("repeats"), destinations=[pacs.destination()]).start()
    yield daemon, pacs
    daemon.stop(), pacs.stop()


class Eye:
    """One UID at the shared site."""

    def __init__(self, site, **attributes):
        self.daemon, self.pacs = site
        self.first = camera.photograph(**{"ImageLaterality": "L"} | attributes)
        self.same = camera.same_uids(self.first) | {"ImageLaterality": "L"}

    def send(self, *datasets):
        assert self.daemon.send(*datasets) == [0] * len(datasets)
        return self.jobs()

    def jobs(self):
        return [
            job
            for job in self.daemon.settled()
            if job.sop_instance_uid == self.first.SOPInstanceUID
        ]

    def reports(self):
        return [r for r in self.pacs.objects("report") if source_of(r) == self.first.SOPInstanceUID]


def test_the_same_bytes_are_the_same_job_and_restore_a_missing_file(site):
    eye = Eye(site)
    (job,) = eye.send(eye.first, eye.first)
    eye.daemon.spool.delete([job.file])
    (job,) = eye.send(eye.first)
    assert eye.daemon.spool.has(job.file) and len(eye.reports()) == 1


def test_a_copy_is_kept_and_skipped_even_after_pruning(site):
    eye = Eye(site)
    coarse = camera.compressed(camera.jpeg(quality=40), StationName="PACS", **eye.same)
    jobs = eye.send(eye.first, camera.native(**eye.same), coarse)
    assert [job.reason for job in jobs] == [None, *[f"a copy of job {jobs[0].id}"] * 2]
    assert all(eye.daemon.spool.has(job.file) for job in jobs)
    eye.daemon.command(
        "queue",
        "prune",
        "--study",
        eye.first.StudyInstanceUID,
        "--state",
        "sent",
        "--state",
        "skipped",
        "--discard-originals",
    )
    assert eye.jobs() == []
    assert [job.state for job in eye.send(coarse)] == ["skipped"]
    assert len(eye.reports()) == 1


@pytest.mark.parametrize(
    "mended", [{"PatientID": "RIGHT"}, {"StudyInstanceUID": "1.2.3"}, {"ImageLaterality": "R"}]
)
def test_a_correction_is_reported_anew_and_the_old_objects_are_listed_for_withdrawal(site, mended):
    eye = Eye(site)
    eye.send(eye.first, camera.native(**eye.same))
    old, _, new = eye.send(camera.photograph(**eye.same | mended))
    assert old.corrected_by == new.id and [d.withdraw for d in old.deliveries] == [True] * 4
    before, after = eye.reports()
    assert before.SOPInstanceUID != after.SOPInstanceUID
    assert after.PatientID == mended.get("PatientID", "DEMO")


def test_a_correction_cancels_what_was_not_sent_and_the_old_job_is_never_sent_or_exported(site):
    eye = Eye(site, PatientID="")
    (old,) = eye.send(eye.first)
    assert {(d.state, d.reason) for d in old.deliveries} == {
        ("held", "the photograph has no Patient ID")
    }
    old, new = eye.send(camera.photograph(**eye.same))
    assert {(d.state, d.withdraw) for d in old.deliveries} == {("cancelled", False)}
    for command in (["queue", "retry"], ["replay"], ["replay", "--resend"]):
        assert "0 jobs" in eye.daemon.command(*command, old.id).stderr
    exported = records(
        eye.daemon.command("export", "--format", "jsonl", "--study", old.study_instance_uid)
    )
    assert [row["job"] for row in exported] == [new.id]
    assert [report.PatientID for report in eye.reports()] == ["DEMO"]


def test_another_picture_is_held_until_a_person_names_it(site):
    eye = Eye(site)
    _, other = eye.send(eye.first, camera.photograph(camera.another_picture(), **eye.same))
    assert (other.state, {d.state for d in other.deliveries}) == ("done", {"held"})
    assert "Some deliveries are held" in eye.daemon.command("queue", "retry").stderr
    eye.daemon.command("replay", other.id, "--resend")
    assert len(eye.reports()) == 1
    eye.daemon.command("queue", "retry", other.id)
    eye.jobs()
    assert len({report.SOPInstanceUID for report in eye.reports()}) == 2


def test_a_photograph_without_a_study_is_held_and_can_be_dismissed(site):
    eye = Eye(site, StudyInstanceUID="")
    (job,) = eye.send(eye.first)
    assert {d.reason for d in job.deliveries} == {"the photograph has no Study Instance UID"}
    eye.daemon.command("queue", "dismiss", job.id)
    assert {d.state for d in eye.jobs()[0].deliveries} == {"cancelled"} and not eye.reports()


def test_a_whole_file_after_a_broken_one_is_reported(site):
    eye = Eye(site)
    jobs = eye.send(camera.compressed(camera.jpeg()[:9000], **eye.same), eye.first)
    assert [job.state for job in jobs] == ["failed", "done"] and len(eye.reports()) == 1


def test_own_objects_that_come_back_are_skipped_and_never_forwarded(pacs, serve):
    daemon = serve(
        destinations=[pacs.destination(send=["report", "mask", "overlay", "preview", "original"])]
    )
    daemon.send(camera.photograph())
    daemon.settled()
    own = [file for file in pacs.received if kind_of(dcmread(io.BytesIO(file))) != "original"]
    assert daemon.send(*own, ae_title="ROUTER") == [0] * 4
    assert [job.reason for job in daemon.settled()[1:]] == ["made by fundusd"] * 4
    assert len(pacs.received) == 5
