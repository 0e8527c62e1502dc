"""The number and description of an object's series, by which a grader tells results apart."""

from fundusd.analysis.result import Result
from fundusd.config import ResultKind
from fundusd.header import number, text
from fundusd.objects.inherited import tidy_time
from fundusd.objects.kinds import KINDS
from fundusd.objects.origin import Origin

_SIGNATURE = "fundusd"


def series_number(origin: Origin, kind: ResultKind) -> int:
    """Number the series of a study's first photograph from 9011, its second from 9021, and so on.

    Outside the daemon, the source's own series and instance number give the photograph's place.
    """
    series, instance = (number(origin.header, f"{level}Number") for level in ("Series", "Instance"))
    place = origin.place or series % 10_000 * 1000 + instance % 1000
    return 9000 + 10 * place + list(KINDS).index(kind) + 1


def series_description(origin: Origin, result: Result, kind: ResultKind) -> str:
    """Describe a series, as in "R macula, landmarks, 10:32:05 (fundusd, unverified)".

    Viewers cut it short, so the side and field come first. The time tells a retake from the first
    try. It has room for 64 characters.
    """
    gradable = result.landmarks.status == "ok"
    title = KINDS[kind].title if gradable or kind != "report" else "report"
    words = ", ".join(filter(None, (_view(result), title, _time_taken(origin))))
    return f"{words} ({_SIGNATURE}, unverified)"


def describes_own_preview(description: str) -> bool:
    """Whether a series in an archive holds fundusd's previews, of any release."""
    return _SIGNATURE in description and KINDS["preview"].title in description


def _view(result: Result) -> str:
    found = result.landmarks
    field = found.field or "other" if found.status == "ok" else found.status
    return f"{'R/L?' if result.side_disputed else result.side or '?'} {field}"


def _time_taken(origin: Origin) -> str:
    header = origin.header
    written = (
        text(header, "AcquisitionDateTime")[8:14],
        text(header, "AcquisitionTime"),
        text(header, "ContentTime"),
    )
    time = next((time for time in map(tidy_time, written) if len(time) >= 4), "")
    return ":".join(filter(None, (time[:2], time[2:4], time[4:6])))
