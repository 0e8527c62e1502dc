"""Removing files: pruned jobs, and what attempts that never finished left behind."""

import time
from collections.abc import Collection, Iterator

from fundus_db import actions, queries
from fundus_db.database import Database
from fundus_db.queries import Selection
from fundus_db.tables import Job
from fundusd.store.spool import JOBS_IN_A_FOLDER, Spool, token_of


def prune(database: Database, spool: Spool, job: Job, named: Collection[str] = ()) -> bool:
    """The row goes first, so that a kill leaves a file to be cleared, never a job without one."""
    files = (
        [] if actions.obstacles_to_pruning(job, named) else actions.prune(database, job.id, named)
    )
    spool.delete(files)
    return bool(files)


def expire(database: Database, spool: Spool, keep_days: float) -> Iterator[bool]:
    """Prune by age, saying for each old job whether it went."""
    for job in queries.find(database, Selection(before=time.time() - keep_days * 86400)):
        yield prune(database, spool, job)


def sweep_results(database: Database, spool: Spool) -> None:
    """Delete objects whose attempt neither made a result nor holds a claim, and so never will."""
    for folder in spool.results.iterdir():
        if folder.name.isdecimal():
            # Listed first: a claim that starts later writes files that are not in this list.
            files, first = list(folder.glob("*.dcm")), int(folder.name) * JOBS_IN_A_FOLDER
            live = queries.live_tokens(database, first, first + JOBS_IN_A_FOLDER - 1)
            spool.delete(spool.name(path) for path in files if token_of(path) not in live)
