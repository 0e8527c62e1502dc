"""C-STORE to one destination, and what its answers mean."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydicom import Dataset, dcmread, uid
from pydicom.filereader import read_file_meta_info
from pynetdicom import build_context
from pynetdicom.association import Association

from fundus_db.tables import DeliveryState
from fundusd.config import Destination
from fundusd.dicom.derived import copy_identifiers
from fundusd.net.association import TUNING, make_entity

VERIFICATION = uid.UID("1.2.840.10008.1.1")
PLAIN_SYNTAXES = uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian
_SUCCESS = 0x0000, 0xB000, 0xB006, 0xB007
_REFUSAL = 0x0117, 0x0122, 0x0124
_SLOWEST_LINE = 250_000
"""Bytes a second."""


class UnreachableError(Exception):
    """No association could be had."""


@dataclass(frozen=True)
class Form:
    """A class of object, and the transfer syntaxes in which it can be sent."""

    sop_class: uid.UID
    syntaxes: tuple[uid.UID, ...] = PLAIN_SYNTAXES
    as_it_is: bool = False

    @classmethod
    def of(cls, path: Path, kind: str) -> "Form":
        meta = read_file_meta_info(path)
        if kind in ("original", "preview"):
            return cls(meta.MediaStorageSOPClassUID, (meta.TransferSyntaxUID,), as_it_is=True)
        return cls(meta.MediaStorageSOPClassUID)


class Link:
    """An open association."""

    def __init__(self, association: Association) -> None:
        self._association, self._timeout = association, association.dimse_timeout or 0
        self.broke = False

    def accepts(self, form: Form) -> bool:
        return any(
            context.abstract_syntax == form.sop_class
            and context.transfer_syntax[0] in form.syntaxes
            for context in self._association.accepted_contexts
        )

    def store(self, path: Path, form: Form) -> tuple[DeliveryState, str | None]:
        """`PENDING` means: try again. A peer's own comment is dropped, as it may name a patient."""
        source: Path | Dataset = path
        if not self.accepts(Form(form.sop_class, (read_file_meta_info(path).TransferSyntaxUID,))):
            source = dcmread(path)
            # Keeps them as bytes, should the destination need another encoding.
            copy_identifiers(source, source)
            source.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        self._association.dimse_timeout = self._timeout + travel_seconds(path)
        try:
            status = self._association.send_c_store(source).get("Status")
        except RuntimeError:
            status = None
        if status is None:
            self.broke = True
            self._association.abort()
            return DeliveryState.PENDING, "the connection broke or timed out before an answer"
        if status in _SUCCESS:
            return DeliveryState.SENT, None
        refused = status in _REFUSAL or status >> 8 == 0xA9 or status >> 12 == 0xC
        state = DeliveryState.REFUSED if refused else DeliveryState.PENDING
        return state, f"the destination answered {status:04X}"


def travel_seconds(path: Path) -> float:
    """Added to the time-out, or a large file could never cross a slow line."""
    return path.stat().st_size / _SLOWEST_LINE


@contextmanager
def connect(ae_title: str, destination: Destination, forms: Iterable[Form]) -> Iterator[Link]:
    entity = make_entity(ae_title, destination.timeout_seconds)
    # With verification offered too, a peer that takes none of the objects still associates.
    contexts = [build_context(f.sop_class, list(f.syntaxes)) for f in {*forms, Form(VERIFICATION)}]
    where = f"{destination.host} port {destination.port}"
    try:
        association = entity.associate(
            destination.host,
            destination.port,
            contexts,
            destination.ae_title,
            evt_handlers=[TUNING],
        )
    except (OSError, UnicodeError) as error:
        raise UnreachableError(f"the host {destination.host} cannot be found") from error
    if association.is_rejected:
        answer: Any = association.acceptor.primitive
        raise UnreachableError(f"{where} rejected the association: {answer.reason_str}")
    if not association.is_established and not association.rejected_contexts:
        raise UnreachableError(f"no DICOM answer from {where}")
    try:
        yield Link(association)
    finally:
        association.release()
