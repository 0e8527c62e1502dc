"""What a release stored opens, whole, in every later one."""

import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from pydicom import dcmread
from sqlalchemy import text
from tests.rig import camera, reading
from tests.rig.daemon import Daemon
from tests.rig.programs import records

from fundus_db.database import REVISION, Database, DatabaseError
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
    assert set(reports) == {"PENDING", "QUEUED", "ORPHAN"} and len(pacs.received) == 11
    assert reports["PENDING"].SOPInstanceUID == listed[4]["deliveries"][0]["sop_instance_uid"]
    # Results that were made before go out as they were made.
    assert [one for one in pacs.objects() if one.PatientID == "PENDING"] == waiting
    assert all("fovea" in reading.groups(report) for report in reports.values())
