"""Nothing is deleted unless an archive has it, and what is deleted leaves no name behind."""

import hashlib
import os
import shutil
import sqlite3
import time
from contextlib import closing, suppress

import pytest
from pydicom import uid
from sqlalchemy import select, update
from tests.fundus_db.test_queue import add, analyse_next, deliver_all
from tests.rig import camera
from tests.rig.offline import Offline, destination
from tests.rig.programs import records, small_disk

from fundus_db import clock, pruning
from fundus_db.queries import Selection
from fundus_db.tables import Installation, Job, Table
from fundusd.store import retention

ARCHIVE = [{"ae_title": "CAMERA", "archive": True}]
ALL = "--since", "2001-01-31"
DAY = 86400


def left(site, *arguments, status=0):
    site.said = site.command("queue", "prune", *arguments, status=status).stderr
    assert not site.stray_files()
    return [job.id for job in site.jobs()]


def test_the_only_copy_stays_until_it_has_been_forwarded_or_a_person_discards_it(tmp_path):
    site = Offline(tmp_path, storage={"keep_days": 1e-9})
    site.take(camera.photograph(), camera.photograph())
    site.configure(
        destinations=[destination(send=["report", "original"])], storage={"keep_days": 1e-9}
    )
    assert left(site, *ALL) == [1, 2] and "Kept 2 jobs that no archive is known" in site.said
    clock.read_clock(site.database)
    assert retention.Expiry(site.settings, site.spool, site.database).run() == 0
    assert "FAIL  keep_days: old jobs that stay" in site.command("check", status=1).stdout

    site.command("replay", 1, "--resend", "--no-wait")
    site.deliver()
    assert left(site, *ALL) == [2]
    assert left(site, 2, "--discard-originals") == []


def test_what_was_not_accepted_goes_only_when_its_state_is_named(tmp_path):
    site = Offline(tmp_path, senders=ARCHIVE)
    scan = camera.photograph(SOPClassUID=uid.CTImageStorage)
    site.take(camera.photograph(), camera.photograph(PatientID=""), scan)
    site.receive(camera.photograph())
    assert left(site, status=2) == left(site, *ALL, "--dry-run") == [1, 2, 3, 4]
    assert left(site, *ALL) == [2, 3, 4] and "Kept 1 job in state held." in site.said
    assert left(site, "--state", "held", "--state", "skipped") == [4]


def days_pass(site, days):
    with site.database.write() as tx:
        tx.run(update(Job).values(received_at=Job.received_at - days * DAY))
        tx.run(update(Installation).values(clock_read_at=Installation.clock_read_at - days * DAY))


def test_keep_days_counts_the_days_that_passed_and_not_a_step_of_the_clock(tmp_path):
    site = Offline(tmp_path, senders=ARCHIVE, storage={"keep_days": 5})

    def expire():
        clock.read_clock(site.database)
        return retention.Expiry(site.settings, site.spool, site.database).run()

    expire()
    site.take(camera.photograph())
    days_pass(site, 400)  # The clock was slow, and has been set.
    assert expire() == 0
    days_pass(site, 3)
    site.take(camera.photograph())
    assert expire() == 0
    days_pass(site, 3)
    assert expire() == 1 and [job.id for job in site.jobs()] == [2]


def test_a_round_of_keep_days_looks_again_at_only_so_many_that_must_stay(tmp_path, monkeypatch):
    site, looked = Offline(tmp_path, storage={"keep_days": 1e-9}), []
    for number in range(7):
        add(site.database, number)
    time.sleep(0.01)
    monkeypatch.setattr(retention, "_LOOKED_AT_AGAIN", 3)
    monkeypatch.setattr(pruning, "obstacles", lambda _, job, __: looked.append(job.id) or {"x"})
    expiry = retention.Expiry(site.settings, site.spool, site.database)
    assert [(expiry.run(), len(looked)) for _ in range(3)] == [(0, 3), (0, 6), (0, 7)]
    assert looked == [7, 6, 5, 4, 3, 2, 1]


def test_no_pruned_name_or_id_is_left_in_any_byte_on_disk(tmp_path):
    site = Offline(tmp_path, senders=ARCHIVE)
    ids = [f"ID{hashlib.md5(bytes([n])).hexdigest()[:9]}" for n in range(160)]
    # A backlog makes SQLite move rows as they grow, which is what leaves copies about.
    for number, patient in enumerate(ids):
        add(site.database, number, patient_id=patient, patient_name=f"Name{patient}")
    for _ in ids:
        analyse_next(site.database)
    deliver_all(site.database), deliver_all(site.database)
    site.command("queue", "prune", *range(1, 161, 2))
    stored = site.bytes_on_disk().upper()
    assert [patient.upper().encode() in stored for patient in ids] == [False, True] * 80


@pytest.mark.parametrize("shared", [False, True], ids=["sqlite", "postgresql"])
def test_a_patient_is_erased_whole_and_the_history_says_by_whom(tmp_path, shared, request):
    url = {"database": request.getfixturevalue("postgres").new_database()} if shared else {}
    site = Offline(tmp_path, storage=url)
    person = {"PatientID": "ZQ7731", "PatientName": "Quenneville^Ida"}
    misfiled = camera.photograph(PatientID="TYPO", PatientName="Quenneville^Ida")
    site.take(camera.photograph(PatientID="OTHER"), first := camera.photograph(**person), misfiled)
    site.take(camera.photograph(**camera.same_uids(misfiled), **person))
    site.receive(camera.photograph(**person))
    erase = "--patient", "ZQ7731", "--discard-originals"
    listed = records(site.command("queue", "list", "--patient", "ZQ7731", "--format", "jsonl"))
    assert [job["job"] for job in listed] == [5, 4, 2]
    site.command("queue", "dismiss", 3)
    assert left(site, *erase[:2], status=1) == [1, 2, 3, 4, 5]
    assert left(site, *erase) == [1]

    with site.database.read() as tx:
        rows = repr([tx.run(select(table)).all() for table in Table.metadata.sorted_tables])
    remains = rows.encode() + site.bytes_on_disk()
    guess = ascii(("ZQ7731", "", str(first.StudyInstanceUID), first.get("ImageLaterality") or None))
    unkeyed = hashlib.sha256(guess.encode()).hexdigest()[:32]
    assert not any(word.encode() in remains for word in ("ZQ7731", "uenneville", "TYPO", unkeyed))
    assert "OTHER" in rows and (site.spool.root / "key").read_text() not in rows
    env = os.environ | {"SUDO_USER": "ida"}
    site.command("export", env=env)
    newest = records(site.command("history", "--format", "jsonl"))[:2]
    assert [(one["user"].split()[0], one["command"]) for one in newest] == [
        ("ida", "export"),
        (newest[1]["user"].split()[0], "queue prune --discard-originals --patient …"),
    ]
    assert "first exported by ida" in site.command("queue", "show", 1).stdout
    site.close()


def test_a_prune_that_is_killed_after_the_row_leaves_no_file(tmp_path):
    site = Offline(tmp_path, senders=ARCHIVE)
    site.take(camera.photograph())
    assert pruning.prune(site.database, 1, retention.terms_for(site.settings), "a test")
    assert site.stray_files()
    retention.empty_trash(site.database, site.spool)
    assert not site.stray_files() and pruning.trash(site.database, 9) == []


def test_a_prune_deletes_the_database_that_a_restore_set_aside(tmp_path):
    site = Offline(tmp_path, senders=ARCHIVE)
    site.take(camera.photograph(PatientID="ZQ7731"))
    (aside := site.spool.root / "replaced" / "1").mkdir(parents=True)
    with closing(sqlite3.connect(site.spool.database)) as live:
        live.execute("VACUUM INTO ?", [str(aside / "old")])
    run = retention.Prune(
        site.settings, site.spool, site.database, Selection(ids=(1,)), discard_originals=False
    )
    assert [run.prune(job, "a test") for job in run.chosen()] == [True]
    assert "an old database" in "".join(run.finish())
    assert b"ZQ7731" not in site.bytes_on_disk()


def test_prune_works_on_a_disk_that_is_wholly_full(tmp_path):
    with small_disk(tmp_path / "disk", 40) as disk:
        site = Offline(tmp_path, senders=ARCHIVE, storage={"directory": str(disk / "state")})
        site.take(camera.photograph(), camera.photograph())
        site.spool.keep_spare_room()
        site.close()
        with (disk / "filler").open("wb", buffering=0) as filler, suppress(OSError):
            while True:
                filler.write(bytes(4096))
        assert shutil.disk_usage(disk).free == 0
        assert left(site, *ALL) == []
        site.close()
