"""What the pages know of the running daemon."""

from collections.abc import Callable
from dataclasses import dataclass, field

from fundus_db.database import Database
from fundusd.config import Settings
from fundusd.processes.pool import Pool
from fundusd.runner import Runner
from fundusd.store.health import Health
from fundusd.store.spool import Spool


@dataclass(frozen=True)
class Site:
    """The parts of the daemon that a page may use."""

    settings: Settings
    spool: Spool
    database: Database
    runner: Runner
    health: Callable[[], Health]
    destination_troubles: Callable[[], dict[str, str]]
    painter: Pool = field(default_factory=lambda: Pool(1, 20))
    """Draws pictures, so that no file can crash the daemon."""
