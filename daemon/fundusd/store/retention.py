"""Deleting jobs and their files: when a person says so, or by age."""

import math
import shutil
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from fundus_db import clock, duplicates, pruning, queries
from fundus_db.database import Database, DatabaseError
from fundus_db.pruning import Terms
from fundus_db.queries import Selection
from fundus_db.tables import Job
from fundusd.config import Settings
from fundusd.store import tidying
from fundusd.store.spool import POSTGRESQL, REPLACED, Spool, sync

COMPACT_BYTES = 256 * 2**20
"""A larger SQLite file is compacted only to erase a patient, since senders must wait for it."""
_LOOKED_AT_AGAIN = 2000
_DAY, _COPYING_SECONDS = 86400, 600


def terms_for(
    settings: Settings, named: Collection[str] = (), *, discard_originals: bool = False
) -> Terms:
    """What these settings allow to be pruned, with the states that a person has named."""
    committing = {d.name for d in settings.destinations if d.commit}
    return Terms(settings.archives, committing, named, discard_originals)


def prune(database: Database, spool: Spool, job: Job, terms: Terms, by: str) -> bool:
    """Prune one job if the terms allow it.

    The row goes first, so that a kill leaves a file to be cleared, never a job without one.
    """
    files = pruning.prune(database, job.id, terms, by)
    spool.delete(files)
    return bool(files)


def empty_trash(database: Database, spool: Spool) -> None:
    """Delete for good the files of pruned jobs, and copies that a kill left unfinished."""
    while files := pruning.trash(database, 500):
        spool.delete(files)
        for folder in filter(Path.exists, {(spool.root / file).parent for file in files}):
            sync(folder)
        spool.add_to_pruned(files)
        pruning.take_out_of_trash(database, files)
    for draft in spool.root.glob("*.partial"):
        with suppress(FileNotFoundError):
            if time.time() - draft.stat().st_ctime > _COPYING_SECONDS:
                draft.unlink()


class Prune:
    """One prune that a person has asked for."""

    def __init__(
        self,
        settings: Settings,
        spool: Spool,
        database: Database,
        selection: Selection,
        *,
        discard_originals: bool,
    ) -> None:
        self._spool, self._database, self._selection = spool, database, selection
        named = {*selection.states}
        if selection.patients and discard_originals:
            named |= pruning.ALL_BUT_WITHDRAWALS
        self._terms = terms_for(settings, named, discard_originals=discard_originals)
        self.kept = Counter[str]()
        """How many of the chosen jobs each obstacle has kept."""
        self._left_traces = False

    @property
    def is_incomplete(self) -> bool:
        """Whether anything of the chosen jobs may be left."""
        return bool(self.kept) or self._left_traces

    def chosen(self) -> Iterator[Job]:
        """The jobs that may go. A patient's include those misfiled before a correction."""
        found: Iterable[Job] = queries.find(self._database, self._selection)
        if self._selection.patients:
            ids = duplicates.with_misfiled(self._database, list(found))
            found = queries.find(self._database, Selection(ids=(0, *ids)))
        for job in found:
            self.kept.update(obstacles := pruning.obstacles(self._database, job, self._terms))
            if not obstacles:
                yield job

    def prune(self, job: Job, by: str) -> bool:
        """Prune one of the chosen jobs, unless it has changed meanwhile."""
        if not (went := prune(self._database, self._spool, job, self._terms, by)):
            self.kept["changed meanwhile"] += 1
        return went

    def finish(self) -> Iterator[str]:
        """Clear away what else names the pruned patients, and give what a person should know."""
        database, spool = self._database, self._spool
        empty_trash(database, spool)
        tidying.sweep_results(spool, database)
        for path in _delete_old_databases(spool, math.inf):
            yield f"Deleted {path}, an old database that named them too."
        compact = bool(self._selection.patients) or is_quick_to_compact(database, spool)
        try:
            pruning.overwrite_deleted(database, compact=compact)
        except DatabaseError as error:
            self._left_traces = True
            yield f"Pruned names may linger in the database file until the next prune. {error}."
        spool.keep_spare_room()


def is_quick_to_compact(database: Database, spool: Spool) -> bool:
    """Whether every prune can afford to write the database afresh."""
    return database.shared or spool.database.stat().st_size < COMPACT_BYTES


def _delete_old_databases(spool: Spool, before: float) -> list[Path]:
    """A restore and a move to PostgreSQL each leave a SQLite file that is no longer read."""
    moved = spool.root.glob(f"{spool.database.name}*") if spool.has(POSTGRESQL) else ()
    found = [p for p in (*moved, *spool.root.glob(f"{REPLACED}/*")) if p.stat().st_ctime < before]
    for path in found:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    return found


class Expiry:
    """Prunes by `keep_days`, round after round.

    A round looks at the jobs that have come of age since the last, and at a limited number of
    those that had to be kept before.
    """

    def __init__(self, settings: Settings, spool: Spool, database: Database) -> None:
        assert settings.storage.keep_days
        self._spool, self._database = spool, database
        self._terms, self._seconds = terms_for(settings), settings.storage.keep_days * _DAY
        self._last_cutoff: float | None = None
        self._place: Job | None = None
        self._compacted: float | None = None
        self._left_traces = False

    def run(self) -> int:
        """Do one round, and return the number of jobs pruned. Read the clock first."""
        old = Selection(before=(cutoff := time.time() - self._seconds))
        count = sum(self._look_again(old))
        if self._last_cutoff is not None:
            new = queries.find(self._database, replace(old, since=self._last_cutoff))
            count += sum(map(self._prune, new))
        self._last_cutoff = cutoff
        self._left_traces |= bool(count)
        if self._left_traces:
            self._clear_traces(cutoff)
        return count

    def _look_again(self, old: Selection) -> Iterator[bool]:
        kept, place, self._place = 0, self._place, None
        for job in queries.find(self._database, old, after=place):
            yield (went := self._prune(job))
            if (kept := kept + (not went)) >= _LOOKED_AT_AGAIN:
                self._place = job
                return

    def _prune(self, job: Job) -> bool:
        return (
            not pruning.obstacles(self._database, job, self._terms)
            and clock.age(self._database, job) >= self._seconds
            and prune(self._database, self._spool, job, self._terms, "keep_days")
        )

    def _clear_traces(self, cutoff: float) -> None:
        empty_trash(self._database, self._spool)
        _delete_old_databases(self._spool, cutoff)
        due = self._compacted is None or time.monotonic() - self._compacted > _DAY
        compact = due and is_quick_to_compact(self._database, self._spool)
        pruning.overwrite_deleted(self._database, compact=compact)
        if due:
            self._compacted, self._left_traces = time.monotonic(), False
