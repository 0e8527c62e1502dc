"""What a worker tells its supervisor."""

from typing import NamedTuple


class Progress(NamedTuple):
    """The job that the worker holds, if it has a token, and whether it is still analysing it."""

    job_id: int = 0
    token: str | None = None
    analysing: bool = False
    trouble: str | None = None
    """What keeps it from its work."""


class ObjectsComing(NamedTuple):
    """The job under way will have objects for these destinations, which can be called meanwhile."""

    destinations: tuple[str, ...]


class Finished(NamedTuple):
    """The worker has recorded its job, and holds none."""

    sender: str
    verdict: str
    live: bool
    belies_header: bool
    """Whether it was skipped for its pixels, though its header says that it is of an eye."""
    camera: str
    inadequate: bool
    """Whether it is badly positioned, or unclear at a site where that counts."""


class CannotStart(NamedTuple):
    """The worker has no model or no database."""

    reason: str
