"""Putting a backup in place of a queue that is lost, damaged or wrong."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from fundus_db import files, pruning
from fundus_db.copying import copy_queue, is_empty, prepare_restored, rename_installation
from fundus_db.database import Database, DatabaseError
from fundus_db.files import StoredFile
from fundus_db.tables import Damage
from fundusd.config import Storage
from fundusd.errors import UsageError
from fundusd.store.backup import (
    MARK,
    Copied,
    copy_orphans,
    delete_database,
    one_at_a_time,
    with_progress,
)
from fundusd.store.database import is_key_of, open_postgresql
from fundusd.store.spool import CATCH_UP, INSTALLATION, KEY, POSTGRESQL, REPLACED, Spool, sync

_UNCHANGED = "Nothing was changed."


def restore(
    storage: Storage,
    folder: Path,
    *,
    accept_damage: bool = False,
    advance: Callable[[int], None] = lambda _: None,
) -> Copied:
    """Check a backup, and only then make it the queue of a stopped daemon.

    Sound files in the spool stay, so the daemon adopts what came after the backup.
    """
    backup, spool, done = Spool(folder), Spool(storage.directory), Copied()
    if not (backup.has(MARK) and backup.database.is_file()):
        raise UsageError(f"{folder} holds no finished backup. {_UNCHANGED}")
    if folder.resolve() == spool.root.resolve():
        raise UsageError(f"{folder} is the storage directory itself. {_UNCHANGED}")
    with ExitStack() as held:
        if os.access(folder, os.W_OK):
            held.enter_context(one_at_a_time(folder))
        draft = held.enter_context(_draft(storage, spool))
        # Opening may upgrade it, and the backup is to stay as it is.
        shutil.copyfile(backup.database, draft)
        with closing(_checked_queue(draft, backup, spool)) as queue:
            _prune_again(queue, pruned := spool.pruned() | backup.pruned())
            lacking, lost = _compare(queue, backup, spool, advance)
            done.damaged = [f"job {file.job_id}: {file.name} {cause}" for file, cause in lost]
            # What was damaged when the backup was taken has been reported then.
            if any(not file.damage for file, _ in lost) and not accept_damage:
                advice = "Use another backup, or add --accept-damage to restore all the rest."
                raise UsageError("\n".join([*done.damaged, f"{_UNCHANGED} {advice}"]))
            for file, cause in lost:
                files.report_damage(queue, file.job_id, f"{file.name} {cause}")
            for file in lacking:
                spool.take_copy(folder / file.name, file.name, file.digest, durably=False)
                done.files += 1
            copy_orphans(backup, spool, queue, done)
            prepare_restored(queue)
            spool.add_to_pruned(pruned - spool.pruned())
            if backup.has(KEY):
                spool.take_copy(folder / KEY, KEY)
            if backup.has(CATCH_UP) and not spool.has(CATCH_UP):
                spool.take_copy(folder / CATCH_UP, CATCH_UP)
        _put_in_place(storage, spool, draft)
    return done


def restore_files(
    spool: Spool, database: Database, folder: Path, advance: Callable[[int], None] = lambda _: None
) -> Copied:
    """Replace the missing and damaged files of a working queue with a backup's sound ones."""
    backup, done = Spool(folder), Copied()
    if not backup.has(MARK):
        raise UsageError(f"{folder} holds no backup. {_UNCHANGED}")
    lacking, lost = _compare(database, backup, spool, advance)
    done.damaged = [f"job {file.job_id}: {file.name} {cause}" for file, cause in lost]
    for file in lacking:
        # The job is marked first, which also tells whether it has been pruned meanwhile.
        if files.report_damage(database, file.job_id, f"{file.name} is taken from a backup"):
            spool.take_copy(folder / file.name, file.name, file.digest)
            spool.give_to_owner([path := spool.root / file.name, path.parent, path.parent.parent])
            done.files += 1
    for job_id in {file.job_id for file in lacking} - {file.job_id for file, _ in lost}:
        files.clear_damage(database, job_id)
    return done


def restore_from_spool(storage: Storage) -> bool:
    """Start an empty queue, into which the daemon adopts every stored photograph.

    Returns whether the spool named its installation, so that the objects keep their UIDs.
    """
    spool = Spool(storage.directory)
    with _draft(storage, spool) as draft:
        with closing(Database(draft)) as queue:
            if name := _installation_of(spool):
                rename_installation(queue, name)
        _put_in_place(storage, spool, draft)
    return bool(name)


@contextmanager
def _draft(storage: Storage, spool: Spool) -> Iterator[Path]:
    """Keep daemons out, and give the path at which the new queue is prepared."""
    os.umask(0o077)
    if storage.database and not is_empty(target := open_postgresql(storage)):
        raise UsageError(f"{target.name} holds a queue. Name an empty database in [storage].")
    if spool.is_served():
        raise UsageError(f"Stop the daemon that serves {spool.root} first. {_UNCHANGED}")
    with spool.locked():
        delete_database(draft := spool.root / "restoring")
        try:
            yield draft
        finally:
            delete_database(draft)
            spool.give_to_owner(spool.root.rglob("*"))


def _installation_of(spool: Spool) -> str | None:
    marks = filter(spool.has, (INSTALLATION, POSTGRESQL, MARK))
    return next(((spool.root / mark).read_text() for mark in marks), None)


def _checked_queue(draft: Path, backup: Spool, spool: Spool) -> Database:
    try:
        queue = Database(draft, create=False)
        cause = files.database_damage(queue, deep=True)
    except DatabaseError as error:
        cause = str(error).replace(str(draft), "it")
    if cause:
        raise UsageError(f"{backup.database} cannot be used: {cause}. {_UNCHANGED}")
    if _installation_of(spool) not in (None, queue.installation):
        raise UsageError(
            f"{backup.root} is the backup of another installation than the one in {spool.root}. "
            f"{_UNCHANGED} To use it here, move that folder aside."
        )
    if not is_key_of(queue, backup if backup.has(KEY) else spool):
        raise UsageError(f"{backup.root / KEY} is missing or damaged. {_UNCHANGED}")
    return queue


def _prune_again(queue: Database, pruned: set[str]) -> None:
    """Take out of the backup's queue what has been pruned or erased since."""
    if jobs := {file.job_id for file in files.stored_files(queue) if file.name in pruned}:
        for job_id in jobs:
            files.forget_job(queue, job_id)
        pruning.overwrite_deleted(queue, compact=True)


def _compare(
    queue: Database, backup: Spool, spool: Spool, advance: Callable[[int], None]
) -> tuple[list[StoredFile], list[tuple[StoredFile, str]]]:
    """The files to take from the backup, and those that it lacks too, each with the cause."""
    lacking, lost = [], []
    for file in with_progress(files.stored_files(queue), advance):
        if spool.damage(file.name, file.digest):
            if not (cause := backup.damage(file.name, file.digest)):
                lacking.append(file)
            elif file.damage != Damage.DISMISSED:
                lost.append((file, cause))
    return lacking, lost


def _put_in_place(storage: Storage, spool: Spool, draft: Path) -> None:
    os.sync()
    with closing(Database(draft)) as queue:
        spool.write_once(INSTALLATION, queue.installation)
        if storage.database:
            spool.write_once(POSTGRESQL, queue.installation)
            copy_queue(queue, open_postgresql(storage))
            return
    aside = spool.root / REPLACED / str(time.time_ns())
    # The file itself first: without its log it would open, and lack the latest work.
    for old in sorted(spool.root.glob(f"{spool.database.name}*")):
        aside.mkdir(0o700, parents=True, exist_ok=True)
        old.rename(aside / old.name)
    draft.rename(spool.database)
    spool.delete([POSTGRESQL])
    sync(spool.root)
