"""Remembering how pydicom encoded each element of a command or of a file's meta group.

Nearly all of them are the same from one file to the next, and encoding them afresh took a tenth
of the time in which a small file is received.
"""

from functools import lru_cache
from typing import Any, BinaryIO

from pydicom import DataElement, Dataset, FileMetaDataset
from pydicom.dataset import validate_file_meta
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element


def encode_command(command: Dataset, implicit: bool, _little_endian: bool = True) -> bytes:
    """In place of pynetdicom's `encode`."""
    return b"".join(
        _encoded(int(element.tag), element.VR, element.value, implicit)
        if isinstance(element.value, int | str | bytes)
        else _encoded.__wrapped__(element.tag, element.VR, element.value, implicit)
        for element in command
    )


def write_meta(file: BinaryIO, meta: FileMetaDataset) -> None:
    """In place of pydicom's `write_file_meta_info`."""
    validate_file_meta(meta)
    length = meta.pop("FileMetaInformationGroupLength")
    rest = encode_command(meta, implicit=False)
    file.write(_encoded(int(length.tag), "UL", len(rest), False) + rest)


@lru_cache(maxsize=256)
def _encoded(tag: int, representation: str, value: Any, implicit: bool) -> bytes:
    stream = DicomBytesIO()
    stream.is_little_endian, stream.is_implicit_VR = True, implicit
    write_data_element(stream, DataElement(tag, representation, value))
    return stream.getvalue()
