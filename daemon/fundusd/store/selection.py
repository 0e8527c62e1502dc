"""Choosing jobs by what a person typed, in a command or on a page."""

from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import TYPE_CHECKING

from fundusd.errors import UsageError

if TYPE_CHECKING:
    from fundus_db.queries import Selection

_HOW_TO_CHOOSE = (
    "Choose jobs by number, or with --patient, --study, --sender, --camera, --state, "
    "--since or --until."
)


def select(
    ids: list[int] | None,
    studies: list[str] | None,
    senders: list[str] | None,
    states: list[str] | None,
    since: str | None,
    until: str | None,
    patients: list[str] | None = None,
    cameras: list[str] | None = None,
    *,
    required: bool = False,
) -> "Selection":
    """Turn typed filters into a selection. With `required`, there must be at least one."""
    from fundus_db.queries import Selection
    from fundus_db.states import STATES

    if not all(patient.strip() for patient in patients or ()):
        raise UsageError("--patient needs a Patient ID.")
    named = tuple(state.lower() for state in states or ())
    for state in set(named) - set(STATES):
        raise UsageError(f'There is no state "{state}". Choose from: {", ".join(STATES)}.')
    selection = Selection(
        tuple(ids or ()),
        tuple(studies or ()),
        tuple(senders or ()),
        named,
        _midnight(since),
        _midnight(until, 1),
        tuple(patient.strip() for patient in patients or ()),
        tuple(cameras or ()),
    )
    if required and not selection:
        raise UsageError(f"Nothing was chosen, so nothing was changed. {_HOW_TO_CHOOSE}")
    return selection


def day(text: str) -> date:
    """Read a date in ISO or DICOM form."""
    with suppress(ValueError):
        if 1900 <= (found := date.fromisoformat(text)).year < 3000:
            return found
    raise UsageError(f'"{text}" is not a date. Write it as 2027-01-31 or 20270131.')


def _midnight(text: str | None, later: int = 0) -> float | None:
    """The start of a day, or of one `later`, in local time."""
    return (
        None if text is None else datetime.combine(day(text) + timedelta(later), time()).timestamp()
    )


def job_number(text: str) -> int | None:
    """Read a job's number. None for what is no number, or too long for the database."""
    return int(text) if text.isdecimal() and len(text) < 18 else None
