"""Checking the storage folder: its room, its owner, its database and, if asked, every file."""

import os
import stat
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from fundus_db import files, pruning, queries
from fundus_db.database import (
    DamagedDatabaseError,
    Database,
    DatabaseError,
    OldSqliteError,
    check_sqlite,
)
from fundus_db.queries import Selection
from fundus_db.tables import ORIGINAL, Damage
from fundusd.config import Settings
from fundusd.errors import UsageError
from fundusd.store import retention, tidying
from fundusd.store.database import WAYS_BACK, has_queue, open_database, open_postgresql
from fundusd.store.health import shortage
from fundusd.store.spool import Spool

Progress = Callable[[str, Callable[[], int]], AbstractContextManager[Callable[[int], None]]]
"""Takes a title and a way to count the steps, and gives a function that counts one off."""
_SAMPLE = 1000
_HOW_TO_ARCHIVE = (
    'Put "original" in the `send` of an archive and run `fundusd replay --resend` on the stored '
    "jobs; or, if the sender keeps what it sends, give it `archive = true`."
)


@dataclass(frozen=True)
class Finding:
    """One line of `fundusd check`."""

    subject: str
    fact: str
    fix: str | None = None
    """None if all is well."""


def check_disk(settings: Settings, spool: Spool) -> Iterator[Finding]:
    """Whether the daemon's user can use the folder, and whether it has room."""
    subject = f"storage {spool.root}"
    try:
        nearest = next(folder for folder in (spool.root, *spool.root.parents) if folder.exists())
        if not (lack := shortage(settings, disk := Spool(nearest))):
            tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        fix = "Run this as the daemon's user, and give that user the folder."
        yield Finding(subject, f"cannot be written: {error.strerror}", fix)
        return
    free, reserve = disk.free_bytes() // 2**20, settings.storage.reserve_mb
    room = f"{free:,} MB free, of which {reserve:,} are held in reserve"
    fix = "Make room, or run `fundusd queue prune`."
    yield Finding(subject, f"{lack}; {room}", fix) if lack else Finding(subject, room)
    if nearest != spool.root:
        return
    if (folder := nearest.stat()).st_mode & stat.S_IRWXO:
        yield Finding(subject, "other users may enter it", f"chmod 700 {spool.root}")
    # What a daemon under another user wrote lies in the folders that changed last.
    folders = [*spool.photographs.glob("*"), *spool.results.glob("*")]
    latest = sorted(folders, key=lambda path: path.lstat().st_mtime)[-4:]
    recent = (path for one in latest if one.is_dir() for path in one.glob("*"))
    for path in (*spool.root.glob("*"), *folders, *recent):
        if os.path.lexists(path) and path.name != "lost+found" and not _is_usable(path):
            fact = f"{spool.name(path)} cannot be used by the daemon's user, who should own it"
            owner = f"{folder.st_uid}:{folder.st_gid}"
            fix = f"chown -R {owner} {spool.root}; chmod -R u+rwX {spool.root}"
            yield Finding(subject, fact, fix)
            return


def _is_usable(path: Path) -> bool:
    writes = path.is_dir() or path.suffix != ".dcm"
    return os.access(path, os.R_OK | (os.W_OK if writes else 0)) or not path.exists()


def check_queue(
    settings: Settings, spool: Spool, progress: Progress, *, deep: bool
) -> Iterator[Finding]:
    """Whether the database opens and is sound, and goes with the files."""
    try:
        if has_queue(spool):
            with closing(open_database(settings.storage, spool)) as database:
                yield from _check_database(settings, spool, database, progress, deep=deep)
        elif settings.storage.database:
            open_postgresql(settings.storage).close()
            yield Finding("database", "opens")
        else:
            check_sqlite()
    except OldSqliteError as error:
        yield Finding("database", str(error), "Install fundusd with another Python.")
    except UsageError as error:
        yield Finding("database", "cannot be used with the storage folder", str(error))
    except DamagedDatabaseError as error:
        yield Finding("database", f"is damaged: {error}", WAYS_BACK)
    except (DatabaseError, OSError) as error:
        yield Finding("database", str(error), "See that it is in reach of the daemon's user.")
    yield from _check_archives(settings)


def _check_database(
    settings: Settings, spool: Spool, database: Database, progress: Progress, *, deep: bool
) -> Iterator[Finding]:
    if cause := files.database_damage(database, deep=deep):
        raise DamagedDatabaseError(cause)
    yield Finding("database", "opens" if database.shared else "opens, and is sound")
    for stray in tidying.find_strays(spool, database):
        yield Finding("spool", stray, "Move it out of the spool, or let the daemon's user read it.")
    if deep:
        with progress("Checking", lambda: files.count_stored_jobs(database)) as advance:
            yield from _check_files(spool, database, advance)
    elif count := queries.count_jobs(database, "damaged"):
        fix = "Run `fundusd check --deep` to name them."
        yield Finding("spool", f"jobs with a missing or damaged file: {count:,}", fix)
    if days := settings.storage.keep_days:
        yield from _check_old_jobs(settings, database, days)


def _check_files(
    spool: Spool, database: Database, advance: Callable[[int], None]
) -> Iterator[Finding]:
    fix = (
        "Have it sent again, or run `fundusd restore FOLDER --files-only`. Or else dismiss the job."
    )
    tally = Counter[str]()
    for job_id, group in groupby(files.stored_files(database), lambda file: file.job_id):
        own = list(group)
        bad = [f"{f.name} {cause}" for f in own if (cause := spool.damage(f.name, f.digest))]
        tally["sound"] += len(own) - len(bad)
        if own[0].damage and not bad:
            files.clear_damage(database, job_id)
        elif own[0].damage == Damage.DISMISSED:
            tally["lost and dismissed"] += len(bad)
        elif bad and files.report_damage(database, job_id, bad[0]):
            yield from (Finding(f"job {job_id}", what, fix) for what in bad)
        advance(1)
    yield Finding("files", ", ".join(f"{n:,} {what}" for what, n in tally.items()) or "none")


def _check_archives(settings: Settings) -> Iterator[Finding]:
    keepers = [d for d in settings.destinations if ORIGINAL in d.send]
    if settings.storage.keep_days:
        for label in dict.fromkeys(s.label for s in settings.senders) or [""]:
            served = any(d.serves(label) for d in keepers) if label else keepers
            if not (served or label in settings.archives):
                whose = f'the photographs of "{label}"' if label else "the photographs"
                fact = f"no archive gets {whose}, so they are never pruned"
                yield Finding("keep_days", fact, _HOW_TO_ARCHIVE)


def _check_old_jobs(settings: Settings, database: Database, days: float) -> Iterator[Finding]:
    old = queries.find(database, Selection(before=time.time() - days * 86400), _SAMPLE)
    terms = retention.terms_for(settings)
    kept = [job for job in old if pruning.obstacles(database, job, terms) == {pruning.ONLY_COPY}]
    # A photograph whose UID was reused stays whatever the settings are, so it is no fault of them.
    mendable = any(all(d.kind != ORIGINAL for d in job.deliveries) for job in kept)
    if kept:
        count = f"{len(kept):,}{' or more' * (len(kept) == _SAMPLE)}"
        fact = f"old jobs that stay, since no archive is known to have them: {count}"
        yield Finding("keep_days", fact, _HOW_TO_ARCHIVE if mendable else None)
