"""The attributes that all result objects share."""

from typing import Any

from pydicom import Dataset, FileMetaDataset, charset, uid

from fundusd import __version__
from fundusd.analysis.result import Result
from fundusd.config import ResultKind
from fundusd.header import number
from fundusd.images.scope import MANUFACTURER
from fundusd.objects.encoding import item
from fundusd.objects.inherited import copy_identifiers, patient_and_study, time_zone
from fundusd.objects.kinds import KINDS
from fundusd.objects.origin import Origin
from fundusd.objects.series import series_description, series_number


def new_object(origin: Origin, result: Result, kind: ResultKind, **attributes: Any) -> Dataset:
    """Build an object in the source's study, in a series of its own, with these attributes."""
    header = origin.header
    made = origin.made.astimezone(zone := time_zone(header))
    day, time = f"{made:%Y%m%d}", f"{made:%H%M%S}"
    content = "PresentationCreation" if kind == "overlay" else "Content"
    shared = {
        "SOPClassUID": KINDS[kind].sop_class,
        "SOPInstanceUID": origin.instance_uid(kind),
        "InstanceNumber": min(number(header, "InstanceNumber", 1), 2**31 - 1),
        **{f"{what}Date": day for what in ("InstanceCreation", "Series", content)},
        **{f"{what}Time": time for what in ("InstanceCreation", "Series", content)},
        **({"TimezoneOffsetFromUTC": f"{made:%z}"} if zone else {}),
        **patient_and_study(header),
        "StudyInstanceUID": origin.source_uid("StudyInstanceUID"),
        "SeriesInstanceUID": origin.series_uid(kind),
        "SeriesNumber": series_number(origin, kind),
        "SeriesDescription": series_description(origin, result, kind),
        "Modality": KINDS[kind].modality,
        "Manufacturer": MANUFACTURER,
        "ManufacturerModelName": MANUFACTURER,
        "DeviceSerialNumber": origin.installation,
        "SoftwareVersions": __version__,
    }
    dataset = item(**shared | attributes)
    copy_identifiers(header, dataset)
    # Or pydicom would decode and encode the whole tree again, for the new character set.
    if "SpecificCharacterSet" in dataset:
        encodings = charset.convert_encodings(dataset.SpecificCharacterSet)
        dataset.set_original_encoding(False, True, encodings)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset
