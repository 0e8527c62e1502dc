"""Whether work gets done. The daemon, `check`, the metrics and the pages all speak from here."""

from collections.abc import Iterator
from dataclasses import dataclass

from fundus_db import deliveries
from fundus_db.database import Database
from fundusd.config import Settings
from fundusd.store.spool import Spool

_BYTES_FOR_A_RESULT, _FILES_FOR_A_RESULT = 256 * 1024, 4
_FILES_IN_RESERVE = 100


@dataclass(frozen=True)
class Health:
    """What is wrong with a running daemon, in words that name no patient."""

    faults: list[str]
    """Within the daemon: a restart is the cure."""
    troubles: list[str]
    """Outside it: work waits, and none is lost."""
    workers: int
    queued: int

    @property
    def status(self) -> str:
        """`ok`, `degraded` or `failing`."""
        return "failing" if self.faults else "degraded" if self.troubles else "ok"

    @property
    def summary(self) -> str:
        """All of it in one line."""
        return "; ".join([self.status, *self.faults, *self.troubles, f"{self.queued} queued"])


def shortage(settings: Settings, spool: Spool, backlog: int = 0) -> str | None:
    """Why a new file would leave too little to finish the `backlog`, if it would."""
    if spool.free_bytes() <= settings.storage.reserve_mb * 2**20 + backlog * _BYTES_FOR_A_RESULT:
        return "the disk is nearly full, so new files are refused"
    if spool.free_files() <= _FILES_IN_RESERVE + backlog * _FILES_FOR_A_RESULT:
        return "the disk is nearly out of inodes, so new files are refused"
    return None


def destination_troubles(settings: Settings, database: Database) -> Iterator[tuple[str, str]]:
    """Each destination that has not taken something that it was offered, and the cause."""
    for destination in settings.destinations:
        if cause := deliveries.trouble_at(database, destination.name):
            yield destination.name, f"has not taken some objects: {cause}"
