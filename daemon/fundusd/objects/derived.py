"""What all result objects share: the source's patient and study, and UIDs that never vary."""

import hashlib
import io
import re
import uuid
from dataclasses import dataclass
from datetime import date, datetime
from functools import cache, cached_property
from itertools import starmap
from typing import Any, NewType

import numpy as np
from pydicom import DataElement, Dataset, FileMetaDataset, charset, config, uid
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_sequence_item, write_string
from pydicom.tag import BaseTag, Tag

from fundusd import __version__
from fundusd.header import number, patient_of, raw, text, values
from fundusd.images.scope import MANUFACTURER
from fundusd.objects.codes import Code

Encoded = NewType("Encoded", bytes)
"""An item of a sequence, as it is written."""
_COPIED = "PatientName", "PatientID", "ReferringPhysicianName", "StudyID", "AccessionNumber"
_COPIED_IF_PRESENT = "IssuerOfPatientID", "StudyDescription"
_SERIES = {
    "report": ("SR", 9001, "fundusd landmarks"),
    "mask": ("SEG", 9002, "fundusd disc mask"),
    "overlay": ("PR", 9003, "fundusd overlay"),
    "preview": ("OT", 9004, "fundusd preview"),
}


@dataclass(frozen=True)
class Origin:
    """All that an object's UIDs are derived from."""

    header: Dataset
    installation: str
    edition: str = ""
    """Tells a replay's series from the first one."""
    revision: str = ""
    """Tells this file from an earlier one with its UID."""

    def series_uid(self, kind: str) -> str:
        return derive_uid(self.installation, *self._study, kind, self.edition)

    def instance_uid(self, what: str) -> str:
        return derive_uid(self.series_uid(what), text(self.header, "SOPInstanceUID"), self.revision)

    def source_uid(self, keyword: str) -> str:
        """One of the source's UIDs, or a stand-in if it lacks that one."""
        return text(self.header, keyword) or derive_uid(
            *self._study, keyword, text(self.header, "SOPInstanceUID")
        )

    @cached_property
    def reference(self) -> Encoded:
        return self.reference_with()

    def reference_with(self, **more: Any) -> Encoded:
        return encoded_item(
            **more,
            ReferencedSOPClassUID=text(self.header, "SOPClassUID"),
            ReferencedSOPInstanceUID=self.source_uid("SOPInstanceUID"),
        )

    def series_reference(self, sequence: str) -> Dataset:
        """The source within its series. Each kind of object has its own name for the sequence."""
        return item(
            SeriesInstanceUID=self.source_uid("SeriesInstanceUID"), **{sequence: [self.reference]}
        )

    @cached_property
    def _study(self) -> tuple[str, ...]:
        return *patient_of(self.header), text(self.header, "StudyInstanceUID")


def derive_uid(*parts: str) -> str:
    digest = hashlib.sha256(ascii(parts).encode()).digest()
    return f"2.25.{uuid.UUID(bytes=digest[:16], version=5).int}"


def item(**attributes: Any) -> Dataset:
    """A data set from keywords. A source's values go in as they are, however malformed.

    A `Code` stands for a sequence of that one code, and an array for values of type FL.
    """
    dataset = Dataset({element.tag: element for element in starmap(_element, attributes.items())})
    # This spares pydicom a walk of the whole tree at each level of it, when it writes.
    dataset.set_original_encoding(False, True, charset.default_encoding)
    return dataset


def encoded_item(**attributes: Any) -> Encoded:
    """Its text must be fundusd's own, which is ASCII and so the same under any character set."""
    write_sequence_item(file := _stream(), item(**attributes), [charset.default_encoding])
    return Encoded(file.getvalue())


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


def derived(origin: Origin, kind: str, sop_class: str, **attributes: Any) -> Dataset:
    """An object in the source's study."""
    header, now = origin.header, datetime.now().astimezone()
    modality, series_number, description = _SERIES[kind]
    sex = text(header, "PatientSex").upper()
    dataset = item(
        SOPClassUID=sop_class,
        SOPInstanceUID=origin.instance_uid(kind),
        InstanceNumber=min(number(header, "InstanceNumber", 1), 2**31 - 1),
        InstanceCreationDate=f"{now:%Y%m%d}",
        InstanceCreationTime=f"{now:%H%M%S}",
        PatientBirthDate=_date(text(header, "PatientBirthDate")),
        PatientSex=sex if sex in ("M", "F", "O") else "",
        StudyInstanceUID=origin.source_uid("StudyInstanceUID"),
        StudyDate=_date(text(header, "StudyDate")),
        StudyTime=_time(text(header, "StudyTime")),
        SeriesInstanceUID=origin.series_uid(kind),
        SeriesNumber=series_number,
        SeriesDescription=f"{description}, automatic and unverified",
        Modality=modality,
        Manufacturer=MANUFACTURER,
        ManufacturerModelName=MANUFACTURER,
        DeviceSerialNumber=origin.installation,
        SoftwareVersions=__version__,
        **attributes,
    )
    if kind == "overlay":
        dataset.PresentationCreationDate = dataset.InstanceCreationDate
        dataset.PresentationCreationTime = dataset.InstanceCreationTime
    else:
        dataset.ContentDate = dataset.InstanceCreationDate
        dataset.ContentTime = dataset.InstanceCreationTime
    copy_identifiers(header, dataset)
    # Or pydicom would decode and encode the whole tree again, for the new character set.
    if "SpecificCharacterSet" in dataset:
        encodings = charset.convert_encodings(dataset.SpecificCharacterSet)
        dataset.set_original_encoding(False, True, encodings)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset


def copy_identifiers(source: Dataset, target: Dataset) -> None:
    """Byte for byte and under the same character set, so a PACS reads both objects alike."""
    present = (keyword for keyword in _COPIED_IF_PRESENT if raw(source, keyword))
    target.update(item(**{keyword: raw(source, keyword) for keyword in (*_COPIED, *present)}))
    if character_set := values(source, "SpecificCharacterSet"):
        target.update(item(SpecificCharacterSet=character_set))


def encode(dataset: Dataset) -> bytes:
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def _date(value: str) -> str:
    digits = re.sub(r"[-.]", "", value)
    try:
        return (
            digits
            if re.fullmatch(r"[12]\d{7}", digits, re.ASCII) and date.fromisoformat(digits)
            else ""
        )
    except ValueError:
        return ""


def _time(value: str) -> str:
    digits = value.replace(":", "")
    return (
        digits
        if re.fullmatch(r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?", digits, re.ASCII)
        else ""
    )
