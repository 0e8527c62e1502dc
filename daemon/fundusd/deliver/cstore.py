"""C-STORE to one destination, and what its answers mean."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydicom import Dataset, uid
from pydicom.filereader import read_file_meta_info
from pynetdicom import build_context
from pynetdicom.association import Association

from fundus_db.tables import DeliveryState
from fundusd.config import Peer
from fundusd.deliver.syntaxes import read_as
from fundusd.errors import UsageError
from fundusd.net import tls
from fundusd.net.association import GUARDS, make_entity

VERIFICATION = uid.UID("1.2.840.10008.1.1")
PLAIN_SYNTAXES = uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian
PREVIEW_SYNTAXES = uid.JPEGBaseline8Bit, *PLAIN_SYNTAXES
SUCCESS = 0x0000, 0x0001, 0x0107, 0x0116
"""And all of Bxxx. PS3.7 C makes each but the first a warning, under which the object is kept."""
DUPLICATE = 0x0111
REFUSAL = 0x0117, 0x0122, 0x0124
_SLOWEST_NETWORK = 250_000
"""Bytes a second."""

Answer = tuple[DeliveryState, str | None]
"""`PENDING` means: try again. A peer's own comment is dropped, as it may name a patient."""
NO_ANSWER: Answer = DeliveryState.PENDING, "the connection broke or timed out before an answer"


class UnreachableError(Exception):
    """The peer cannot be called, or turns fundusd away."""

    wait = 0.0
    """Seconds for which it has asked not to be called."""


@dataclass(frozen=True)
class Form:
    """A class of object, and the transfer syntaxes in which it can be sent."""

    sop_class: uid.UID
    syntaxes: tuple[uid.UID, ...] = PLAIN_SYNTAXES
    is_original: bool = False

    @classmethod
    def of(cls, path: Path, kind: str) -> "Form":
        """Return the form in which a spool file of this kind is to be sent."""
        meta = read_file_meta_info(path)
        sop_class, own = meta.MediaStorageSOPClassUID, meta.TransferSyntaxUID
        if kind == "original":
            others = PLAIN_SYNTAXES if own in uid.UncompressedTransferSyntaxes else ()
            return cls(sop_class, tuple(dict.fromkeys((own, *others))), is_original=True)
        return cls(sop_class, PREVIEW_SYNTAXES if kind == "preview" else PLAIN_SYNTAXES)


class Link:
    """An open association."""

    def __init__(self, association: Association) -> None:
        self.association, self._timeout = association, association.dimse_timeout or 0

    @property
    def broke(self) -> bool:
        """Whether the association has ended."""
        return not self.association.is_established

    def accepts(self, form: Form) -> bool:
        """Whether the peer agreed to the form's class in one of its syntaxes."""
        return any(
            context.abstract_syntax == form.sop_class
            and context.transfer_syntax[0] in form.syntaxes
            for context in self.association.accepted_contexts
        )

    def store(self, path: Path, form: Form) -> Answer:
        """Send one file, and say what becomes of its delivery."""
        syntax = next(one for one in form.syntaxes if self.accepts(Form(form.sop_class, (one,))))
        source: Path | Dataset = path
        if syntax != read_file_meta_info(path).TransferSyntaxUID:
            source = read_as(path, syntax)
        self.association.dimse_timeout = self._timeout + travel_seconds(path)
        try:
            status = self.association.send_c_store(source).get("Status")
        except RuntimeError:
            status = None
        if status is None:
            self.association.abort()
            return NO_ANSWER
        return verdict(status, form)


def travel_seconds(path: Path) -> float:
    """Return how long a file may take to cross a slow network, beyond the usual time-out."""
    return path.stat().st_size / _SLOWEST_NETWORK


def is_success(status: int) -> bool:
    """Whether a request was carried out, be it with a warning."""
    return status in SUCCESS or status >> 12 == 0xB


def verdict(status: int, form: Form) -> Answer:
    """Turn a C-STORE status into a delivery's state and reason."""
    return (DeliveryState.SENT, None) if is_success(status) else failure(status, form)


def failure(status: int, form: Form) -> Answer:
    """Turn the status with which an object was not stored into a delivery's state and reason."""
    if status == DUPLICATE:
        # One of our own UIDs names one content. A camera's may have been used for another picture.
        if not form.is_original:
            return DeliveryState.SENT, None
        return (
            DeliveryState.REFUSED,
            "the destination already has its UID, maybe for another picture",
        )
    refused = status in REFUSAL or status >> 8 == 0xA9 or status >> 12 == 0xC
    state = DeliveryState.REFUSED if refused else DeliveryState.PENDING
    return state, f"the destination answered {status:04X}"


@contextmanager
def connect(
    ae_title: str, peer: Peer, forms: Iterable[Form], handlers: Sequence[Any] = ()
) -> Iterator[Link]:
    """Open an association that offers these forms. Raises `UnreachableError`."""
    assert peer.port and peer.ae_title
    entity = make_entity(ae_title, peer.timeout_seconds)
    # With verification offered too, a peer that takes none of the objects still associates.
    # Each syntax stands alone, or a peer that takes both might choose the one that needs encoding.
    pairs = {
        (form.sop_class, one) for form in (*forms, Form(VERIFICATION)) for one in form.syntaxes
    }
    contexts = [build_context(*pair) for pair in sorted(pairs)]
    where = f"{peer.host} port {peer.port}"
    try:
        context = tls.client_context(peer.tls) if peer.tls else None
        errors = tls.watch(context) if context else []
        name = (peer.tls and peer.tls.server_name) or peer.host
        association = entity.associate(
            peer.host,
            peer.port,
            contexts,
            peer.ae_title,
            tls_args=(context, name) if context else None,
            evt_handlers=[GUARDS, *handlers],
        )
    except UsageError as error:
        raise UnreachableError(str(error)) from error
    except (OSError, UnicodeError) as error:
        raise UnreachableError(f"the host {peer.host} cannot be found") from error
    if association.is_rejected:
        answer: Any = association.acceptor.primitive
        raise UnreachableError(f"{where} rejected the association: {answer.reason_str}")
    if not association.is_established and not association.rejected_contexts:
        if errors:
            raise UnreachableError(f"{where}: {tls.cause(errors[0])}")
        hint = "; it may have refused our certificate" if context else ""
        raise UnreachableError(f"no DICOM answer from {where}{hint}")
    try:
        yield Link(association)
    finally:
        association.release()
