"""Testing an installation, part by part."""

import stat
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass

from pydicom import uid

from fundus_db.database import Database, DatabaseError
from fundus_detector import Detector, ModelError
from fundusd.config import Destination, Kind, Settings
from fundusd.dicom.report import REPORT_CLASSES
from fundusd.dicom.scope import ANALYSED_CLASSES
from fundusd.errors import UsageError
from fundusd.net.ports import bind
from fundusd.net.store import Form, UnreachableError, connect
from fundusd.spool import Spool


@dataclass(frozen=True)
class Finding:
    subject: str
    fact: str
    fix: str | None = None
    """None if all is well."""


def run_checks(settings: Settings) -> Iterator[Finding]:
    spool = Spool(settings.storage.directory)
    yield from _routing(settings)
    yield from _storage(settings, spool)
    try:
        yield Finding("model", Detector(settings.analysis.method, settings.analysis.model).model)
    except ModelError as error:
        yield Finding("model", str(error), "Correct or remove `model` in [analysis].")
    yield from _ports(settings, spool)
    for destination in settings.destinations:
        yield from _destination(settings, destination)


def forms_by_kind(report_class: str) -> dict[Kind, Form]:
    """What each kind of object is sent as. An original keeps its own form; this is the usual."""
    jpeg = (uid.JPEGBaseline8Bit,)
    return {
        "report": Form(REPORT_CLASSES[report_class]),
        "mask": Form(uid.SegmentationStorage),
        "overlay": Form(uid.ColorSoftcopyPresentationStateStorage),
        "preview": Form(uid.SecondaryCaptureImageStorage, jpeg),
        "original": Form(ANALYSED_CLASSES[0], jpeg),
    }


def _routing(settings: Settings) -> Iterator[Finding]:
    destinations = settings.destinations
    yield Finding(
        "settings", f"valid; senders: {len(settings.senders)}, destinations: {len(destinations)}"
    )
    for sender in settings.senders:
        if destinations and not any(
            destination.serves(sender.label) for destination in destinations
        ):
            fix = f'Add "{sender.label}" to the `senders` of a destination.'
            yield Finding(f'sender "{sender.label}"', "its results go nowhere", fix)


def _storage(settings: Settings, spool: Spool) -> Iterator[Finding]:
    subject = f"storage {spool.root}"
    try:
        nearest = next(folder for folder in (spool.root, *spool.root.parents) if folder.exists())
        with tempfile.TemporaryFile(dir=nearest):
            free = Spool(nearest).free_bytes() // 2**20
    except OSError as error:
        fix = "Run this as the daemon's user, and give that user the folder."
        yield Finding(subject, f"cannot be written: {error.strerror}", fix)
        return
    low = free <= settings.storage.reserve_mb
    fix = "Make room, or run `fundusd queue prune`. New files are refused until then."
    yield Finding(
        subject,
        f"{free:,} MB free, of which {settings.storage.reserve_mb:,} are held in reserve",
        fix if low else None,
    )
    if nearest == spool.root and nearest.stat().st_mode & stat.S_IRWXO:
        yield Finding(subject, "other users may enter it", f"chmod 700 {spool.root}")
    if spool.database.exists():
        try:
            Database(spool.database).close()
            yield Finding("database", "opens")
        except DatabaseError as error:
            yield Finding("database", str(error), "If it is damaged, restore a backup.")


def _ports(settings: Settings, spool: Spool) -> Iterator[Finding]:
    if spool.is_served():
        yield Finding("daemon", "running")
        return
    for name, section in (("listen", settings.listen), ("web", settings.web)):
        where = f"{section.host} port {section.port}"
        try:
            bind(section.host, section.port, name).close()
            yield Finding(f"[{name}]", f"{where} is free; the daemon is not running")
        except UsageError as error:
            yield Finding(
                f"[{name}]", str(error), "Choose another address or port, or stop what holds it."
            )


def _destination(settings: Settings, destination: Destination) -> Iterator[Finding]:
    subject, title = f'destination "{destination.name}"', settings.listen.ae_title
    forms = forms_by_kind(settings.analysis.report_class)
    try:
        with connect(title, destination, forms.values()) as link:
            accepted = [kind for kind, form in forms.items() if link.accepts(form)]
    except UnreachableError as error:
        fix = (
            f'See that it runs at that host and port, is called "{destination.ae_title}", '
            f'and knows the AE title "{title}" at this machine\'s address.'
        )
        yield Finding(subject, str(error), fix)
        return
    yield Finding(subject, f"answers, and accepts {', '.join(accepted) or 'none of the objects'}")
    for kind in destination.send:
        if kind not in accepted:
            other = " Or try the other `report_class` in [analysis]." if kind == "report" else ""
            fix = f'Remove "{kind}" from its `send`, or enable that class on the PACS.{other}'
            yield Finding(subject, f"does not accept {forms[kind].sop_class.name}", fix)
