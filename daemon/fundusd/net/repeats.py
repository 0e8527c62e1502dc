"""Remembering how pydicom encoded each element of a command or of a file's meta group.

Nearly all of them are the same from one file to the next, and encoding them afresh took a tenth
of the time in which a small file is received.
"""

from functools import lru_cache
from typing import Any

from pydicom import DataElement, Dataset
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element
from pydicom.uid import UID
from pynetdicom.dsutils import create_file_meta

_GROUP_LENGTH, _INSTANCE = 0x00020000, 0x00020003


def encode_command(command: Dataset, *_syntax: bool) -> bytes:
    """A command is always implicit and little-endian."""
    return b"".join(_elements(command, implicit=True).values())


def encode_meta(*, sop_class_uid: UID, sop_instance_uid: UID, transfer_syntax: UID) -> bytes:
    own = {_INSTANCE: _encoded(_INSTANCE, "UI", sop_instance_uid, False)}
    group = b"".join((_shared_meta(sop_class_uid, transfer_syntax) | own).values())
    return _encoded(_GROUP_LENGTH, "UL", len(group), False) + group


@lru_cache
def _shared_meta(sop_class: UID, syntax: UID) -> dict[int, bytes]:
    meta = create_file_meta(
        sop_class_uid=sop_class, sop_instance_uid=UID(""), transfer_syntax=syntax
    )
    del meta[_GROUP_LENGTH]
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
