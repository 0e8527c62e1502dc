"""The attributes that all result objects share."""

from datetime import datetime
from typing import Any

from pydicom import Dataset, FileMetaDataset, charset, uid

from fundusd import __version__
from fundusd.header import number, text
from fundusd.images.scope import MANUFACTURER
from fundusd.objects.encoding import item
from fundusd.objects.inherited import copy_identifiers, tidy_date, tidy_time
from fundusd.objects.origin import Origin

_SERIES = {
    "report": ("SR", 9001, "fundusd landmarks"),
    "mask": ("SEG", 9002, "fundusd disc mask"),
    "overlay": ("PR", 9003, "fundusd overlay"),
    "preview": ("OT", 9004, "fundusd preview"),
}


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
        PatientBirthDate=tidy_date(text(header, "PatientBirthDate")),
        PatientSex=sex if sex in ("M", "F", "O") else "",
        StudyInstanceUID=origin.source_uid("StudyInstanceUID"),
        StudyDate=tidy_date(text(header, "StudyDate")),
        StudyTime=tidy_time(text(header, "StudyTime")),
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
