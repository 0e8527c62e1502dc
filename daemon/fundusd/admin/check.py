"""Testing an installation, part by part."""

import stat
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass

from pydicom import uid

from fundus_db.database import DatabaseError
from fundus_detector import Detector, ModelError
from fundusd.admin.retrieve import FIND, MOVE, Archive
from fundusd.config import Destination, Kind, Peer, Settings, is_loopback
from fundusd.deliver.commitment import COMMITMENT
from fundusd.deliver.cstore import PREVIEW_SYNTAXES, Form, UnreachableError, connect
from fundusd.deliver.stow import connect_web
from fundusd.errors import UsageError
from fundusd.images.scope import ANALYSED_CLASSES
from fundusd.net import tls
from fundusd.net.ports import bind
from fundusd.objects.kinds import KINDS, REPORT_CLASSES
from fundusd.store.database import has_queue, open_database, open_postgresql
from fundusd.store.spool import Spool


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
    yield from _certificates(settings)
    yield from _ports(settings, spool)
    for destination in settings.destinations:
        yield from (
            _web_destination(destination)
            if destination.url
            else _destination(settings, destination)
        )
    for source in settings.sources:
        yield _source(settings, source)


def forms_by_kind(report_class: str) -> dict[Kind, Form]:
    """What each kind of object is sent as. An original keeps its own form; this is the usual."""
    forms: dict[Kind, Form] = {kind: Form(uid.UID(KINDS[kind].sop_class)) for kind in KINDS}
    forms["report"] = Form(uid.UID(REPORT_CLASSES[report_class]))
    forms["preview"] = Form(forms["preview"].sop_class, PREVIEW_SYNTAXES)
    forms["original"] = Form(ANALYSED_CLASSES[0], (uid.JPEGBaseline8Bit,))
    return forms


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
    if has_queue(spool) or settings.storage.database:
        try:
            (
                open_database(settings.storage, spool)
                if has_queue(spool)
                else open_postgresql(settings.storage)
            ).close()
            yield Finding("database", "opens")
        except UsageError as error:
            yield Finding("database", "does not go with the storage folder", str(error))
        except DatabaseError as error:
            yield Finding(
                "database",
                str(error),
                "See that it is in reach. If it is damaged, restore a backup.",
            )


def _certificates(settings: Settings) -> Iterator[Finding]:
    for name, section in (("listen", settings.listen), ("web", settings.web)):
        try:
            if section.tls and tls.server_context(section.tls):
                yield Finding(f"[{name}] tls", "its files load")
        except UsageError as error:
            yield Finding(f"[{name}] tls", str(error), "Correct the file or its name.")
    if not (settings.web.tls or is_loopback(settings.web.host)):
        yield Finding("[web]", "without tls, this address serves only /health and /metrics")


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
        with connect(title, destination, [*forms.values(), COMMITMENT]) as link:
            commits = link.accepts(COMMITMENT)
            accepted = [kind for kind, form in forms.items() if link.accepts(form)]
    except UnreachableError as error:
        yield Finding(subject, str(error), _how_to_reach(destination, title))
        return
    yield Finding(subject, f"answers, and accepts {', '.join(accepted) or 'none of the objects'}")
    if destination.commit and not commits:
        yield Finding(
            subject,
            "does not accept storage commitment",
            "Enable that on the PACS, or remove `commit`.",
        )
    for kind in destination.send:
        if kind not in accepted:
            other = " Or try the other `report_class` in [analysis]." if kind == "report" else ""
            fix = f'Remove "{kind}" from its `send`, or enable that class on the PACS.{other}'
            yield Finding(subject, f"does not accept {forms[kind].sop_class.name}", fix)


def _web_destination(destination: Destination) -> Iterator[Finding]:
    subject = f'destination "{destination.name}"'
    try:
        with connect_web(destination) as link:
            link.probe()
        yield Finding(subject, "answers; DICOMweb cannot be asked which objects it accepts")
    except UnreachableError as error:
        yield Finding(subject, str(error), "Correct its `url`, `tls` or `authorization`.")


def _source(settings: Settings, source: Peer) -> Finding:
    subject, title = f'source "{source.name}"', settings.listen.ae_title
    try:
        with connect(title, source, [FIND, MOVE]) as link:
            Archive(link, title)
    except UnreachableError as error:
        return Finding(subject, str(error), _how_to_reach(source, title))
    return Finding(subject, "answers, and accepts queries")


def _how_to_reach(peer: Peer, title: str) -> str:
    certificates = " Each side must trust the other's certificate." if peer.tls else ""
    return (
        f'See that it runs at that host and port, is called "{peer.ae_title}", '
        f'and knows the AE title "{title}" at this machine\'s address.{certificates}'
    )
