"""What a worker tells the daemon."""

from typing import NamedTuple


class Step(NamedTuple):
    """Where it stands. Without a token it holds no job."""

    job_id: int = 0
    token: str | None = None
    analysing: bool = False


class BoundFor(NamedTuple):
    """The job under way will have objects for these."""

    destinations: tuple[str, ...]


class Finished(NamedTuple):
    """It has recorded its job, and holds none."""

    sender: str
    verdict: str
    live: bool


class CannotStart(NamedTuple):
    reason: str
