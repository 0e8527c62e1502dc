"""Which destination gets which objects of a photograph."""

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from pydicom import Dataset

from fundus_db.deliveries import Parcel
from fundus_db.jobs import NewJob
from fundus_db.tables import Job
from fundusd.config import Destination, Settings
from fundusd.header import text, values
from fundusd.images.scope import is_own


def route_original(settings: Settings, job: Job | NewJob, header: Dataset) -> list[Parcel]:
    """Never fundusd's own objects, and never back to where the file came from."""
    origins = {s.ae_title for s in settings.senders if s.label == job.sender} or {job.sender}
    return [
        Parcel(destination.name, "original", job.file, job.sop_instance_uid, _unfileable(header))
        for destination in destinations_for(settings, job.sender, header)
        if "original" in destination.send
        and destination.ae_title not in origins
        and not is_own(header)
    ]


def route_objects(
    settings: Settings,
    sender: str,
    header: Dataset,
    objects: Mapping[str, Any],
    *,
    reuses_uid: bool,
) -> list[Parcel]:
    hold = _unfileable(header)
    if reuses_uid:
        hold = "another picture came under the same SOP Instance UID"
    return [
        Parcel(destination.name, kind, made["file"], made["sop_instance_uid"], hold)
        for destination in destinations_for(settings, sender, header)
        for kind, made in objects.items()
        if kind in destination.send
    ]


def destinations_for(settings: Settings, sender: str, header: Dataset) -> Iterator[Destination]:
    for destination in settings.destinations:
        rules = destination.match.items()
        if destination.serves(sender) and all(_matches(header, *rule) for rule in rules):
            yield destination


def _matches(header: Dataset, attribute: str, patterns: tuple[str, ...]) -> bool:
    """As in a DICOM query, * is any run of characters and ? is one."""
    tag = int(attribute.replace(",", ""), 16) if "," in attribute else attribute
    globs = [pattern.replace("[", "[[]") for pattern in patterns]
    return any(fnmatchcase(value, glob) for value in values(header, tag) if value for glob in globs)


def _unfileable(header: Dataset) -> str | None:
    if not text(header, "PatientID"):
        return "the photograph has no Patient ID"
    if not text(header, "StudyInstanceUID"):
        return "the photograph has no Study Instance UID"
    return None
