"""What the receiver tells its supervisor. If it cannot start, it sends the exception."""

from typing import NamedTuple


class Listening(NamedTuple):
    """The receiver is at work. It says so once a second."""

    trouble: str | None
    """Why it would refuse a file just now."""


class Answered(NamedTuple):
    """A C-STORE got this status, and for a refusal this reason."""

    sender: str
    status: int
    reason: str
