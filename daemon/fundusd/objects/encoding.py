"""Building data sets from keywords, and writing them as files."""

import io
from functools import cache
from itertools import starmap
from typing import Any, NewType

import numpy as np
from pydicom import DataElement, Dataset, charset, config, uid
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_sequence_item, write_string
from pydicom.tag import BaseTag, Tag

from fundusd.objects.codes import Code

Encoded = NewType("Encoded", bytes)
"""An item of a sequence, as it is written."""


def item(**attributes: Any) -> Dataset:
    """Build a data set from keywords. A source's values go in as they are, however malformed.

    A `Code` stands for a sequence of that one code, and an array for values of type FL.
    """
    dataset = Dataset({element.tag: element for element in starmap(_element, attributes.items())})
    # This spares pydicom a walk of the whole tree at each level of it, when it writes.
    dataset.set_original_encoding(False, True, charset.default_encoding)
    return dataset


def encoded_item(**attributes: Any) -> Encoded:
    """Build an item of a sequence, and encode it at once.

    Its text must be fundusd's own, which is ASCII and so the same under any character set.
    """
    write_sequence_item(file := _stream(), item(**attributes), [charset.default_encoding])
    return Encoded(file.getvalue())


def encode(dataset: Dataset) -> bytes:
    """Write a data set as a DICOM file, in the transfer syntax that it names."""
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def as_sent(dataset: Dataset) -> Dataset:
    """Have an object written as a PACS gets it: few tools can open the spool's deflated ones."""
    if dataset.file_meta.TransferSyntaxUID.is_deflated:
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset


def _stream() -> DicomBytesIO:
    file = DicomBytesIO()
    file.is_implicit_VR, file.is_little_endian = False, True
    return file


def _element(keyword: str, value: Any) -> DataElement | RawDataElement:
    tag, representation = _attribute(keyword)
    if isinstance(value, np.ndarray):
        return _raw(keyword, value.astype("<f4").tobytes())
    if isinstance(value, Code) or (representation == "CS" and isinstance(value, str)):
        return _encoded(keyword, value)
    if representation == "SQ" and all(isinstance(one, bytes) for one in value):
        return _raw(keyword, b"".join(value))
    return DataElement(tag, representation, value, validation_mode=config.IGNORE)


def _raw(keyword: str, content: bytes) -> RawDataElement:
    return RawDataElement(*_attribute(keyword), len(content), content, 0, False, True)


@cache
def _attribute(keyword: str) -> tuple[BaseTag, str]:
    return Tag(keyword), dictionary_VR(keyword)


@cache
def _encoded(keyword: str, value: Code | str) -> RawDataElement:
    """Most of a report is codes and fixed terms, so pydicom is asked to encode each only once."""
    if isinstance(value, Code):
        entry = encoded_item(
            CodeValue=value.value,
            CodingSchemeDesignator=value.scheme_designator,
            CodeMeaning=value.meaning,
        )
        return _raw(keyword, entry)
    write_string(file := _stream(), DataElement(*_attribute(keyword), value))
    return _raw(keyword, file.getvalue())
