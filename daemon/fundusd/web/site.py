"""What the pages know of the running daemon."""

from collections.abc import Callable
from dataclasses import dataclass, field

from fundus_db.database import Database
from fundusd.config import Settings
from fundusd.processes.pool import Pool
from fundusd.runner import Runner
from fundusd.store.spool import Spool


@dataclass(frozen=True)
class Health:
    faults: list[str]
    """Within the daemon: a restart is the cure."""
    troubles: list[str]
    """Outside it: work waits, and none is lost."""
    workers: int
    queued: int

    @property
    def status(self) -> str:
        return "failing" if self.faults else "degraded" if self.troubles else "ok"

    @property
    def summary(self) -> str:
        return "; ".join([self.status, *self.faults, *self.troubles, f"{self.queued} queued"])


@dataclass(frozen=True)
class Site:
    settings: Settings
    spool: Spool
    database: Database
    runner: Runner
    health: Callable[[], Health]
    painter: Pool = field(default_factory=lambda: Pool(1, 20))
    """Draws pictures, so that no file can crash the daemon."""
