"""Testing an installation, part by part."""

from collections.abc import Iterator
from contextlib import closing, suppress

import requests
from pydicom import uid

from fundus_db.database import DatabaseError
from fundus_detector import Detector, ModelError
from fundusd.admin.catch_up import CatchUpError, Orthanc
from fundusd.admin.retrieve import FIND, MOVE, Archive
from fundusd.admin.verify import Finding, Progress, check_disk, check_queue
from fundusd.config import Destination, Kind, Peer, Sender, Settings, is_loopback
from fundusd.deliver.commitment import COMMITMENT
from fundusd.deliver.cstore import PREVIEW_SYNTAXES, Form, UnreachableError, connect
from fundusd.deliver.stow import connect_web
from fundusd.errors import UsageError
from fundusd.images.scope import ANALYSED_CLASSES
from fundusd.net import tls
from fundusd.net.ports import bind
from fundusd.objects.kinds import KINDS, REPORT_CLASSES
from fundusd.store.database import has_queue, open_database
from fundusd.store.health import destination_troubles
from fundusd.store.spool import STARTED, Spool

_RESTART = "the settings have changed since the daemon started, so restart it"


def run_checks(
    settings: Settings, progress: Progress, *, deep: bool = False, changed_at: float = 0
) -> Iterator[Finding]:
    """Test each part, as the daemon's user. `changed_at` is when the settings were last saved."""
    spool = Spool(settings.storage.directory)
    yield from _routing(settings)
    # The service may be allowed a low port that its user is not.
    yield from _ports(settings, spool)
    if spool.root.exists():
        spool.become_owner()
    yield from check_disk(settings, spool)
    yield from check_queue(settings, spool, progress, deep=deep)
    try:
        yield Finding("model", Detector(settings.analysis.method, settings.analysis.model).model)
    except ModelError as error:
        yield Finding("model", str(error), "Correct or remove `model` in [analysis].")
    yield from _certificates(settings)
    for destination in settings.destinations:
        yield from (
            _web_destination(destination)
            if destination.url
            else _destination(settings, destination)
        )
    for source in settings.sources:
        yield _source(settings, source)
    yield from (_catch_up(settings, sender) for sender in settings.senders if sender.catch_up)
    yield from _work(settings, spool, changed_at)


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


def _catch_up(settings: Settings, sender: Sender) -> Finding:
    subject = f'sender "{sender.label}"'
    try:
        Orthanc(sender, settings.listen.ae_title).modality()
    except CatchUpError as error:
        fix = "Correct its `catch_up`, and list fundusd among Orthanc's DicomModalities."
        return Finding(subject, f"cannot be caught up with: {error}", fix)
    return Finding(subject, "can be asked for what came while the daemon was down")


def _work(settings: Settings, spool: Spool, changed_at: float) -> Iterator[Finding]:
    """What `/health` says, or without a daemon what the queue does."""
    try:
        troubles = _troubles(settings, spool)
        stale = spool.has(STARTED) and changed_at > (spool.root / STARTED).stat().st_mtime
    except (UsageError, DatabaseError, OSError):
        return  # An earlier finding has named it.
    fix = "Mend the cause. Then `fundusd queue retry` sends whatever waits or was refused."
    for trouble in troubles:
        yield Finding("work", f"{trouble}; {_RESTART}") if stale else Finding("work", trouble, fix)


def _troubles(settings: Settings, spool: Spool) -> list[str]:
    web = settings.web
    host = {"0.0.0.0": "127.0.0.1", "::": "::1", "": "127.0.0.1"}.get(web.host, web.host)
    url = f"http{'s' * bool(web.tls)}://{f'[{host}]' if ':' in host else host}:{web.port}/health"
    if spool.is_served():
        with requests.Session() as session, suppress(requests.RequestException, KeyError):
            session.trust_env = False
            # It is this machine's own port, and nothing secret is sent or read.
            health = session.get(url, timeout=10, verify=False).json()
            return [*health["faults"], *health["troubles"]]
    if not has_queue(spool):
        return []
    with closing(open_database(settings.storage, spool)) as database:
        return [f"destination {n} {cause}" for n, cause in destination_troubles(settings, database)]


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
    with suppress(PermissionError):  # `check_disk` names it.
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
