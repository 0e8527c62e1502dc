"""A copy of a working storage folder, from which a daemon can carry on. Its queue is SQLite."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from fundus_db import files
from fundus_db.copying import back_up_queue
from fundus_db.database import DamagedDatabaseError, Database
from fundus_db.files import StoredFile
from fundus_db.tables import Damage
from fundusd.errors import UsageError
from fundusd.store import tidying
from fundusd.store.digests import file_digest
from fundusd.store.spool import CATCH_UP, INSTALLATION, KEY, PRUNED, Spool, sync, try_lock

MARK, LOCK = "backup-of", "backup.lock"


@dataclass
class Copied:
    """What a backup or a restore did."""

    files: int = 0
    damaged: list[str] = field(default_factory=list)
    """Files that a job needs, and of which there is no sound copy; each with its cause."""
    strays: list[str] = field(default_factory=list)
    """What lies in the spool and is no part of it; each with its cause."""


def back_up(
    spool: Spool,
    database: Database,
    folder: Path,
    *,
    drop_pruned: bool = False,
    advance: Callable[[int], None] = lambda _: None,
) -> Copied:
    """Bring a backup up to date, checking every file in it against its digest.

    The queue is copied first, and then each file that the copy names. It takes its name last, so
    a backup that is cut short leaves the one before it whole. `advance` counts the jobs.
    """
    copy, done = Spool(folder), Copied()
    with _claimed(spool, copy, database.installation):
        delete_database(draft := folder / "database.partial")
        back_up_queue(database, draft)
        with closing(Database(draft)) as snapshot:
            if cause := files.database_damage(snapshot, deep=False):
                raise DamagedDatabaseError(f"The copy of {database.name} is damaged: {cause}")
            for file in with_progress(files.stored_files(snapshot), advance):
                if cause := _copy_file(spool, copy, file, done):
                    _note_loss(database, snapshot, file, cause, done)
            copy_orphans(spool, copy, snapshot, done)
        for name in filter(spool.has, (INSTALLATION, KEY, CATCH_UP, PRUNED)):
            copy.take_copy(spool.root / name, name)
        os.sync()
        # A log that was left beside the old file would be played into the new one.
        delete_database(copy.database, only_log=True)
        draft.replace(copy.database)
        sync(folder)
        if drop_pruned:
            with closing(Database(copy.database)) as snapshot:
                tidying.delete_pruned(copy, snapshot)
    return done


def with_progress(
    stored: Iterator[StoredFile], advance: Callable[[int], None]
) -> Iterator[StoredFile]:
    """Pass the files on, and count each job once."""
    last = None
    for file in stored:
        advance(file.job_id != last)
        last = file.job_id
        yield file


def _copy_file(spool: Spool, copy: Spool, file: StoredFile, done: Copied) -> str | None:
    """Returns what is wrong with the spool's file, if the backup has no sound one either."""
    digest = file.digest
    if not (digest or spool.damage(file.name, "")):
        with suppress(FileNotFoundError):  # Pruned meanwhile.
            digest = file_digest(spool.root / file.name)
    if not copy.damage(file.name, digest):
        return None
    if not spool.damage(file.name, digest):
        with suppress(FileNotFoundError):
            copy.take_copy(spool.root / file.name, file.name, digest, durably=False)
            done.files += 1
            return None
    return spool.damage(file.name, digest) or "could not be copied"


def _note_loss(
    database: Database, snapshot: Database, file: StoredFile, cause: str, done: Copied
) -> None:
    what = f"{file.name} {cause}"
    if not files.report_damage(database, file.job_id, what):
        files.forget_job(snapshot, file.job_id)
    elif file.damage != Damage.DISMISSED:
        files.report_damage(snapshot, file.job_id, what)
        done.damaged.append(f"job {file.job_id}: {what}")


def copy_orphans(source: Spool, target: Spool, database: Database, done: Copied) -> None:
    """Copy the photographs that have no job in this database. A daemon will adopt them."""
    pruned = source.pruned() | target.pruned()
    for listing in tidying.list_photographs(source, database):
        done.strays += listing.strays
        for path in (path for path in listing.orphans if source.name(path) not in pruned):
            with suppress(FileNotFoundError):  # It was a retry, or has been pruned.
                if target.damage(name := source.name(path), ""):
                    target.take_copy(path, name, file_digest(path), durably=False)
                    done.files += 1


def delete_database(file: Path, *, only_log: bool = False) -> None:
    """Delete a SQLite file, and what SQLite keeps beside it."""
    for ending in ("-wal", "-shm", "-journal", *([] if only_log else [""])):
        Path(f"{file}{ending}").unlink(missing_ok=True)


@contextmanager
def _claimed(spool: Spool, copy: Spool, installation: str) -> Iterator[None]:
    if copy.root.resolve().is_relative_to(spool.root.resolve()):
        raise UsageError("A backup must lie outside the storage directory.")
    copy.root.mkdir(0o700, parents=True, exist_ok=True)
    names = {path.name for path in copy.root.iterdir()} - {"lost+found", LOCK}
    used = {name for name in names if not re.fullmatch(r"[0-9a-f]{16}\.partial", name)}
    is_ours = copy.has(MARK) and (copy.root / MARK).read_text() == installation
    # A folder with a lock has been served, so it may hold what nothing else does.
    if "lock" in used or (used and not is_ours):
        raise UsageError(f"{copy.root} is neither empty nor an unused backup of this queue.")
    with one_at_a_time(copy.root):
        copy.root.chmod(0o700)
        if not is_ours:
            copy.take_copy(spool.root / INSTALLATION, MARK)
        copy.delete(map(copy.name, copy.root.glob("*.partial")))
        yield


@contextmanager
def one_at_a_time(folder: Path) -> Iterator[None]:
    """Keep any other backup or restore out of a backup's folder."""
    with (folder / LOCK).open("a") as lock:
        if not try_lock(lock):
            raise UsageError(f"Another backup or restore is at work in {folder}. Try again later.")
        yield
