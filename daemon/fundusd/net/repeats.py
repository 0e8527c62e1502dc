"""Remembering how pydicom encoded or decoded each element of a command or of a meta group.

Nearly all of them are the same from one file to the next, and doing them afresh took a fifth of
the time in which a small file is received.
"""

from collections.abc import Iterable
from functools import lru_cache
from io import BytesIO
from typing import Any

from pydicom import DataElement, Dataset
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.filebase import DicomBytesIO
from pydicom.filereader import read_dataset
from pydicom.filewriter import write_data_element
from pydicom.uid import UID
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.dsutils import create_file_meta

_META_LENGTH, _INSTANCE = 0x00020000, 0x00020003
_LONGEST_REMEMBERED = 64


def encode_command(command: Dataset | bytes, *_syntax: bool) -> bytes:
    """A command is always implicit and little-endian."""
    if isinstance(command, bytes):
        return command
    return b"".join(_elements(command, implicit=True).values())


def decode_command(stream: BytesIO, *_syntax: bool) -> Dataset:
    stream.seek(0)
    return Dataset({tag: _decoded(one) for tag, one in read_dataset(stream, True, True).items()})


def encode_success(answer: C_STORE) -> bytes:
    """The command that says that a file is stored (PS3.7, table 9.3-2)."""
    fields = (
        (0x0002, "UI", answer.AffectedSOPClassUID),
        (0x0100, "US", 0x8001),
        (0x0120, "US", answer.MessageIDBeingRespondedTo),
        (0x0800, "US", 0x0101),
        (0x0900, "US", 0),
        (0x1000, "UI", answer.AffectedSOPInstanceUID),
    )
    return _with_length(0, (_encoded(*field, True) for field in fields), implicit=True)


def encode_meta(*, sop_class_uid: UID, sop_instance_uid: UID, transfer_syntax: UID) -> bytes:
    own = {_INSTANCE: _encoded(_INSTANCE, "UI", sop_instance_uid, False)}
    group = _shared_meta(sop_class_uid, transfer_syntax) | own
    return _with_length(_META_LENGTH, group.values(), implicit=False)


def _with_length(tag: int, elements: Iterable[bytes], *, implicit: bool) -> bytes:
    group = b"".join(elements)
    return _encoded(tag, "UL", len(group), implicit) + group


@lru_cache
def _shared_meta(sop_class: UID, syntax: UID) -> dict[int, bytes]:
    meta = create_file_meta(
        sop_class_uid=sop_class, sop_instance_uid=UID(""), transfer_syntax=syntax
    )
    del meta[_META_LENGTH]
    return _elements(meta, implicit=False)


def _elements(dataset: Dataset, *, implicit: bool) -> dict[int, bytes]:
    """By tag, in order."""
    listed = sorted((int(one.tag), one.VR, one.value) for one in dataset.values())
    return {
        tag: (_encoded if isinstance(value, int | str) else _encoded.__wrapped__)(
            tag, representation, value, implicit
        )
        for tag, representation, value in listed
    }


@lru_cache
def _encoded(tag: int, representation: str, value: Any, implicit: bool) -> bytes:
    stream = DicomBytesIO()
    stream.is_little_endian, stream.is_implicit_VR = True, implicit
    write_data_element(stream, DataElement(tag, representation, value))
    return stream.getvalue()


def _decoded(element: RawDataElement | DataElement) -> RawDataElement | DataElement:
    short = isinstance(element, RawDataElement) and element.length <= _LONGEST_REMEMBERED
    return _converted(element) if short else element


_converted = lru_cache(convert_raw_data_element)
