"""Which destination gets which objects of a photograph."""

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any, get_args

from pydicom import Dataset

from fundus_db.arrivals import NewJob
from fundus_db.deliveries import NewDelivery
from fundus_db.jobs import Claim
from fundus_db.tables import ORIGINAL, Job
from fundusd.config import Destination, Kind, Settings
from fundusd.errors import UnreadableError
from fundusd.header import read_dicom, text, values
from fundusd.images.scope import is_own
from fundusd.store.spool import Spool


def route_original(
    settings: Settings, job: Job | NewJob | Claim, header: Dataset, *, reuses_uid: bool = False
) -> list[NewDelivery]:
    """Route the received file: never fundusd's own objects, nor back to where it came from."""
    hold = _reason_to_hold(header, reuses_uid=reuses_uid)
    return [
        NewDelivery(name, ORIGINAL, job.file, job.sop_instance_uid, hold, job.digest)
        for name in routes_for(settings, job.sender, header).get(ORIGINAL, ())
    ]


def route_objects(
    settings: Settings,
    sender: str,
    header: Dataset,
    objects: Mapping[str, Any],
    *,
    reuses_uid: bool,
) -> list[NewDelivery]:
    """Route a result's objects."""
    hold = _reason_to_hold(header, reuses_uid=reuses_uid)
    return [
        NewDelivery(
            name, kind, made["file"], made["sop_instance_uid"], hold, made.get("digest", "")
        )
        for kind, names in routes_for(settings, sender, header).items()
        if (made := objects.get(kind))
        for name in names
    ]


def routes_for(settings: Settings, sender: str, header: Dataset) -> dict[str, list[str]]:
    """The names of the destinations for each kind of a photograph's objects."""
    origins = {s.ae_title for s in settings.senders if s.label == sender} or {sender}
    routes: dict[str, list[str]] = {kind: [] for kind in get_args(Kind)}
    for destination in destinations_for(settings, sender, header):
        for kind in dict.fromkeys(destination.send):
            if kind != ORIGINAL or not (destination.ae_title in origins or is_own(header)):
                routes[kind].append(destination.name)
    return routes


def routes_today(settings: Settings, spool: Spool, job: Job) -> dict[str, list[str]]:
    """`routes_for` a stored job. A header that cannot be read matches no rule."""
    try:
        header = read_dicom(spool.root / job.file, pixels=False)
    except (OSError, UnreadableError):
        header = Dataset()
    return routes_for(settings, job.sender, header)


def destinations_for(settings: Settings, sender: str, header: Dataset) -> Iterator[Destination]:
    """The destinations that take this sender's photographs, and whose rules this one meets."""
    for destination in settings.destinations:
        rules = destination.match.items()
        if destination.serves(sender) and all(_matches(header, *rule) for rule in rules):
            yield destination


def _matches(header: Dataset, attribute: str, patterns: tuple[str, ...]) -> bool:
    """Whether a rule holds. As in a DICOM query, * is any run of characters and ? is one."""
    tag = int(attribute.replace(",", ""), 16) if "," in attribute else attribute
    globs = [pattern.replace("[", "[[]") for pattern in patterns]
    return any(fnmatchcase(value, glob) for value in values(header, tag) if value for glob in globs)


def _reason_to_hold(header: Dataset, *, reuses_uid: bool) -> str | None:
    if reuses_uid:
        return "another picture came under the same SOP Instance UID"
    if not text(header, "PatientID"):
        return "the photograph has no Patient ID"
    if not text(header, "StudyInstanceUID"):
        return "the photograph has no Study Instance UID"
    return None
