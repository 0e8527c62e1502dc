"""Rewriting a data set from one uncompressed transfer syntax into another."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from pydicom import DataElement, Dataset, uid
from pydicom.dataelem import RawDataElement
from pydicom.tag import BaseTag

from fundusd.header import read_dicom

_WIDTHS = {
    **dict.fromkeys(("AT", "OW", "SS", "US"), 2),
    **dict.fromkeys(("FL", "OF", "OL", "SL", "UL"), 4),
    **dict.fromkeys(("FD", "OD", "OV", "SV", "UV"), 8),
}
"""Bytes in each number of a binary value."""


def read_as(path: Path, syntax: uid.UID) -> Dataset:
    """Read a file, ready to be written in Explicit or Implicit VR Little Endian.

    Values keep their bytes. pydicom would decode and encode them, which alters a name under a
    wrong character set, and fails on a malformed number.
    """
    source = read_dicom(path)
    if source.file_meta.TransferSyntaxUID.is_compressed:
        source.decompress(generate_instance_uid=False)
    dataset = _recoded(source, syntax.is_implicit_VR)
    dataset.file_meta = source.file_meta
    dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def _recoded(source: Dataset, implicit: bool) -> Dataset:
    # All are taken first, since looking up one attribute's type may decode another.
    elements = {element.tag: element for element in source.elements()}
    encoding = source.original_character_set
    dataset = Dataset(
        {tag: _element(source, element, implicit) for tag, element in elements.items()},
        parent_encoding=encoding,
    )
    dataset.set_original_encoding(implicit, True, encoding)
    return dataset


def _element(
    source: Dataset, element: DataElement | RawDataElement, implicit: bool
) -> DataElement | RawDataElement:
    tag = element.tag
    representation = element.VR or _representation(source, tag)
    if representation == "SQ":
        items = [_recoded(item, implicit) for item in source[tag].value]
        # Under Implicit VR, only an undefined length tells that a private attribute is a sequence.
        return DataElement(tag, "SQ", items, is_undefined_length=tag.is_private)
    if not isinstance(element, RawDataElement):
        return element
    value = element.value or b""
    if not element.is_little_endian and (width := _WIDTHS.get(representation)):
        value = np.frombuffer(value, f"u{width}").byteswap().tobytes()
    return RawDataElement(tag, representation, element.length, value, 0, implicit, True)


def _representation(source: Dataset, tag: BaseTag) -> str:
    """The type that Implicit VR left out. UN is right for whatever is not known for sure."""
    with suppress(Exception):
        if (tag.is_private_creator or not tag.is_private) and len(source[tag].VR) == 2:
            return str(source[tag].VR)
    return "UN"
