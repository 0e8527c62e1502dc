"""What a release stored opens, whole, in every later one."""

import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from pydicom import dcmread
from sqlalchemy import text
from tests.rig import camera, reading
from tests.rig.daemon import Daemon
from tests.rig.programs import records, until

from fundus_db.database import REVISION, Database, DatabaseError
from fundus_db.engines import postgresql_engine
from fundus_db.installation import set_key
from fundus_db.queries import whole_job
from fundus_db.tables import Table

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_the_migrations_make_the_tables_that_the_code_expects(database):
    with database.read() as tx:
        assert compare_metadata(MigrationContext.configure(tx.connection), Table.metadata) == []
        assert tx.run(text("SELECT version_num FROM alembic_version")).scalar() == REVISION
    assert (FIXTURES / f"state-{REVISION}.tar.xz").exists(), "see CONTRIBUTING.md"


def test_a_commit_waits_for_the_disk_whatever_the_server_prefers(database):
    wanted = {"PRAGMA journal_mode": "wal", "PRAGMA synchronous": 2}
    wanted = {"SHOW synchronous_commit": "on"} if database.shared else wanted
    with database.read() as tx:
        assert {question: tx.run(text(question)).scalar() for question in wanted} == wanted


def test_a_database_from_a_newer_release_is_refused_untouched(tmp_path):
    Database(path := tmp_path / "queue").close()
    with closing(sqlite3.connect(path)) as newer, newer:
        newer.execute("UPDATE alembic_version SET version_num = '9999'")
    before = path.read_bytes()
    with pytest.raises(DatabaseError, match="from a newer fundusd"):
        Database(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "archive", sorted(FIXTURES.glob("state-*.tar.xz")), ids=lambda path: path.name
)
def test_a_stored_queue_opens_whole_and_carries_on(archive, pacs, running, tmp_path):
    with tarfile.open(archive) as stored:
        stored.extractall(tmp_path, filter="data")
    daemon = Daemon(tmp_path, destinations=[pacs.destination()])
    with closing(sqlite3.connect(daemon.spool.database)) as old, old:
        old.execute("INSERT INTO users VALUES ('ida', 'a hash')")
        history = old.execute("SELECT text FROM events WHERE job_id = 1 ORDER BY id").fetchall()
    assert daemon.command("user", "list").stdout == "ida\n"
    assert [(event.text,) for event in whole_job(daemon.database, 1).events] == history
    daemon.command("check", "--deep", status=None)
    assert not daemon.jobs("damaged")
    listed = records(daemon.command("queue", "list", "--format", "jsonl"))[::-1]
    assert [
        (job["patient_id"], job["state"], {d["state"] for d in job["deliveries"]}) for job in listed
    ] == [
        ("SENT", "done", {"sent"}),
        ("", "done", {"held"}),
        ("SCAN", "skipped", set()),
        ("BROKEN", "failed", set()),
        ("PENDING", "done", {"pending"}),
        ("QUEUED", "queued", set()),
    ]
    exported = records(daemon.command("export", "--format", "jsonl", "--masks", tmp_path / "masks"))
    assert [
        (row["job"], round(row["disc"]["x"], -2), row["side"]["value"]) for row in exported
    ] == [(job, 100, "L") for job in (1, 2, 5)]

    waiting = [dcmread(daemon.spool.root / one.file) for one in daemon.jobs()[4].deliveries]
    running(daemon)
    sent = daemon.jobs()[0]
    assert camera.store(daemon.port, daemon.spool.root / sent.file) == [0]
    assert len(daemon.settled()) == 7 and not daemon.stray_files()
    reports = {report.PatientID: report for report in pacs.objects("report")}
    assert set(reports) == {"PENDING", "QUEUED", "ORPHAN"}
    assert len(pacs.received) == len(waiting) + 8
    assert reports["PENDING"].SOPInstanceUID == listed[4]["deliveries"][0]["sop_instance_uid"]
    # Results that were made before go out as they were made.
    assert [one for one in pacs.objects() if one.PatientID == "PENDING"] == waiting
    assert all("fovea" in reading.groups(report) for report in reports.values())

    # Stored photographs are still known: as a copy, and under another patient and UID.
    until(lambda: daemon.jobs()[0].pixel_digest)
    assert (daemon.jobs()[0].camera, daemon.jobs()[0].study_date) == ("CAMERA", "20270101")
    (month,) = records(daemon.command("report", "--by", "month", "--format", "jsonl"))
    assert (month["month"], month["photographs"], month["skipped"]) == ("2027-01", 7, 0.2857)
    again = dcmread(daemon.spool.root / sent.file)
    daemon.send(camera.changed(again, StationName="PACS"))
    assert daemon.settled()[-1].reason == "a copy of job 1"
    daemon.send(camera.changed(again, SOPInstanceUID="1.2.3", PatientID="MOVED"))
    assert daemon.settled()[-1].same_pixels_as


def test_format_0001_is_upgraded_in_postgresql_with_its_wrong_advice_mended(postgres):
    engine = postgresql_engine(url := postgres.new_database(), 10)
    with engine.begin() as connection:
        settings = Config(attributes={"connection": connection})
        settings.set_main_option("script_location", "fundus_db:migrations")
        command.upgrade(settings, "0001")
        connection.exec_driver_sql(
            """INSERT INTO jobs (file, digest, size, received_at, sender, sop_instance_uid,
                study_instance_uid, patient_id, patient_name, name_key, identity, state, unrouted,
                pruned, priority, crashes, replay, send, revision, reuses_uid, corrected_by)
            SELECT n, repeat('a', 32), 1, n, '', 'uid', '', '', '', '', 'plain', 'done', false,
                false, 0, 0, 1, n < 3, 0, false, CASE WHEN n < 3 THEN 3 END
            FROM generate_series(1, 3) n;
            INSERT INTO events (job_id, at, text) VALUES (1, 0, 'received from CAMERA');
            INSERT INTO deliveries (job_id, received_at, destination, kind, file, sop_instance_uid,
                state, priority, due_at, attempts, offered, withdraw)
            SELECT 1, 1, 'pacs', kind, '1', kind, 'sent', 0, 0, 1, true, true
            FROM unnest(ARRAY['original', 'report']) kind"""
        )
    engine.dispose()
    with closing(Database(url)) as database:
        assert set_key(database, "check", str.upper) and not set_key(database, "other", str.lower)
        corrected, once_pruned, trial = (whole_job(database, number) for number in (1, 2, 3))
    assert [(d.digest, d.withdraw) for d in corrected.deliveries] == [("a" * 32, False), ("", True)]
    assert (corrected.files_deleted, once_pruned.files_deleted) == (False, True)
    assert trial.unrouted and trial.identity == "PLAIN"
