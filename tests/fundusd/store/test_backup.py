"""A backup that exits 0 restores whole, and a restore checks before it changes anything."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from tests.rig import camera
from tests.rig.offline import Offline, zero_a_block

from fundus_db import files, jobs, pruning, queries
from fundus_db.pruning import Terms
from fundusd.errors import UsageError
from fundusd.store import backup, retention
from fundusd.store.backup import back_up
from fundusd.store.restore import restore


@pytest.fixture
def site(tmp_path):
    site = Offline(tmp_path / "site")
    site.take(*(camera.photograph(PatientID=name) for name in "AB"))
    site.copy = tmp_path / "backup"
    yield site
    site.close()


def damage_in(site):
    stored = files.stored_files(site.database)
    return [file.name for file in stored if site.spool.damage(file.name, file.digest)]


def contents(folder):
    found = filter(lambda path: path.is_file() and path.name != "lock", folder.rglob("*"))
    return {path: path.read_bytes() for path in found}


def lose_everything(site):
    site.close()
    shutil.rmtree(site.spool.root)


def test_a_second_backup_in_the_same_folder_is_turned_away(site):
    said = []

    def overlap(_):
        said or said.append(site.command("backup", site.copy, status=2).stderr)

    back_up(site.spool, site.database, site.copy, advance=overlap)
    assert "Another backup or restore is at work" in said[0]


def test_a_wrong_copy_is_replaced_by_the_next_backup(site):
    back_up(site.spool, site.database, site.copy)
    one, other = site.jobs()
    shutil.copyfile(site.copy / other.file, site.copy / one.file)
    (site.copy / one.deliveries[0].file).write_bytes(b"")
    assert "2 new files" in site.command("backup", site.copy).stderr
    lose_everything(site)
    site.command("restore", site.copy)
    assert [job.patient_id for job in site.jobs()] == ["A", "B"] and not damage_in(site)


def test_a_backup_that_meets_a_prune_and_a_result_being_written_restores_whole(site, monkeypatch):
    site.receive(camera.photograph(PatientID="C"))
    job = jobs.claim(site.database)
    half = site.spool.write_objects(job.id, job.token, {"report": b""})["report"]
    copy_queue = backup.back_up_queue

    def then_prune(database, draft):
        copy_queue(database, draft)
        assert retention.prune(database, site.spool, site.jobs()[0], Terms({"CAMERA"}), "a test")

    monkeypatch.setattr(backup, "back_up_queue", then_prune)
    assert back_up(site.spool, site.database, site.copy).damaged == []
    assert not (site.copy / half).exists()
    lose_everything(site)
    assert restore(site.settings.storage, site.copy).damaged == []
    assert [job.patient_id for job in site.jobs()] == ["B", "C"] and not damage_in(site)


def test_a_damaged_file_never_replaces_its_sound_copy_and_is_mended_from_it(site):
    back_up(site.spool, site.database, site.copy)
    site.take(camera.photograph(PatientID="C"))
    saved, _, unsaved = site.jobs()
    for job in (saved, unsaved):
        zero_a_block(site.spool.root / job.file)
    assert f"job 3: {unsaved.file} is damaged" in site.command("backup", site.copy, status=1).stderr
    assert [job.id for job in site.jobs("damaged")] == [3]
    site.command("restore", site.copy, "--files-only", status=1)
    assert damage_in(site) == [unsaved.file]
    site.command("queue", "dismiss", 3)
    site.command("backup", site.copy)


def test_a_restore_that_finds_a_fault_changes_nothing(site, tmp_path):
    back_up(site.spool, site.database, site.copy)
    (site.spool.root / (file := site.jobs()[0].file)).unlink()
    site.close()
    before, storage = contents(site.spool.root), site.settings.storage
    whole = contents(site.copy)

    def refused(words):
        with pytest.raises(UsageError, match=words):
            restore(storage, site.copy)
        assert contents(site.spool.root) == before
        for path, content in whole.items():
            path.write_bytes(content)

    zero_a_block(site.copy / file)
    refused(f"job 1: {file} is damaged")
    zero_a_block(site.copy / "fundusd.sqlite3", 5 * 4096)
    refused("cannot be used")
    (site.copy / "key").write_text("0")
    refused("key is missing or damaged")
    with site.spool.locked():
        refused("Stop the daemon")
    other = Offline(tmp_path / "other")
    other.database.close()
    with pytest.raises(UsageError, match="another installation"):
        restore(other.settings.storage, site.copy)

    zero_a_block(site.copy / file)
    assert len(restore(storage, site.copy, accept_damage=True).damaged) == 1
    assert [job.id for job in site.jobs("damaged")] == [1]


def test_after_a_restore_the_order_of_arrival_decides_whose_photograph_it_is(site):
    under_a = camera.photograph(PatientID="A")
    site.take(under_a)
    back_up(site.spool, site.database, site.copy)
    site.take(camera.photograph(**camera.same_uids(under_a), PatientID="B"))
    before = site.take(under_a)[2:]
    site.close()
    restore(site.settings.storage, site.copy)
    site.intake.adopt_orphans()
    after = site.work().jobs()[2:]
    assert [(job.patient_id, job.corrected_by) for job in after] == [
        ("A", 4),
        ("B", 5),
        ("A", None),
    ]
    assert [(job.file, job.deliveries[0].sop_instance_uid) for job in after] == [
        (job.file, job.deliveries[0].sop_instance_uid) for job in before
    ]
    # The restored queue never sent B's report, but the lost one did.
    assert [job.deliveries[0].withdraw for job in after] == [True, True, False]


@pytest.mark.parametrize("mishap", ["emptied", "moved", "another's"])
def test_a_lost_database_stops_the_start_and_the_installation_outlives_it(site, mishap, tmp_path):
    uids = [job.deliveries[0].sop_instance_uid for job in site.jobs()]
    site.close()
    site.spool.database.unlink()
    if mishap == "emptied":
        site.spool.database.touch()
    elif mishap == "another's":
        (other := Offline(tmp_path / "other")).database.close()
        shutil.copyfile(other.spool.database, site.spool.database)
    said = site.command("serve", status=2).stderr
    assert "fundusd restore FOLDER" in said and "--from-spool" in said
    site.command("restore", "--from-spool")
    site.intake.adopt_orphans()
    assert [job.deliveries[0].sop_instance_uid for job in site.work().jobs()] == uids


def test_a_backup_keeps_what_was_pruned_unless_it_is_told_to_drop_it(site):
    back_up(site.spool, site.database, site.copy)
    gone = pruning.prune(site.database, 1, Terms({"CAMERA"}), "a test")
    back_up(site.spool, site.database, site.copy)
    assert all((site.copy / file).exists() for file in gone)
    back_up(site.spool, site.database, site.copy, drop_pruned=True)
    assert not any((site.copy / file).exists() for file in gone)
    assert (site.copy / site.jobs()[0].deliveries[0].file).exists()


def test_a_backup_is_restored_into_an_empty_postgresql_database(site, postgres):
    back_up(site.spool, site.database, site.copy)
    lose_everything(site)
    site.configure(storage={"database": postgres.new_database()})
    restore(site.settings.storage, site.copy)
    assert site.database.shared and len(queries.results_of(site.database, 2)) == 1
    assert not damage_in(site) and not site.spool.database.exists()
    with pytest.raises(UsageError, match="holds a queue"):
        restore(site.settings.storage, site.copy)
    with closing(sqlite3.connect(site.copy / "fundusd.sqlite3")) as untouched:
        assert untouched.execute("SELECT count(*) FROM jobs").fetchone() == (2,)


def test_a_restore_does_not_bring_back_a_patient_who_was_erased_since(site):
    site.take(camera.photograph(PatientID="ZQ7731"))
    back_up(site.spool, site.database, site.copy)
    site.command("queue", "prune", "--patient", "ZQ7731", "--discard-originals")
    site.close()
    restore(site.settings.storage, site.copy)
    site.intake.adopt_orphans()
    assert [job.patient_id for job in site.jobs()] == ["A", "B"] and not damage_in(site)
    assert b"ZQ7731" not in site.bytes_on_disk()
