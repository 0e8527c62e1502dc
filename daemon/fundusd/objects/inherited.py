"""What an object takes over from its source's header.

The source may be malformed in any way. Identifiers are copied as they are, so that a PACS files
both objects alike. Any other value is tidied or left out, so that the object stays valid.
"""

import re
from datetime import date, timedelta, timezone
from typing import Any

from pydicom import Dataset, uid
from pydicom.datadict import dictionary_VR

from fundusd.header import raw, text, values
from fundusd.objects.encoding import item

_REQUIRED = "PatientName", "PatientID", "ReferringPhysicianName", "StudyID", "AccessionNumber"
_OPTIONAL = (
    *("IssuerOfPatientID", "IssuerOfPatientIDQualifiersSequence", "TypeOfPatientID"),
    *("OtherPatientIDsSequence", "IssuerOfAccessionNumberSequence", "StudyDescription"),
    *("DeidentificationMethod", "DeidentificationMethodCodeSequence"),
)
_CODE = "CodeValue", "LongCodeValue", "CodingSchemeDesignator", "CodingSchemeVersion", "CodeMeaning"
_ISSUER = "LocalNamespaceEntityID", "UniversalEntityID", "UniversalEntityIDType"
_ITEMS = {
    "IssuerOfPatientIDQualifiersSequence": (
        *("UniversalEntityID", "UniversalEntityIDType", "IdentifierTypeCode"),
        *("AssigningFacilitySequence", "AssigningJurisdictionCodeSequence"),
        "AssigningAgencyOrDepartmentCodeSequence",
    ),
    "OtherPatientIDsSequence": ("PatientID", *_OPTIONAL[:3]),
    "IssuerOfAccessionNumberSequence": _ISSUER,
    "AssigningFacilitySequence": _ISSUER,
    "AssigningJurisdictionCodeSequence": _CODE,
    "AssigningAgencyOrDepartmentCodeSequence": _CODE,
    "DeidentificationMethodCodeSequence": _CODE,
}
"""What is copied from the items of each sequence."""
_RATIO = re.compile(r"[1-9][0-9]{0,6}(\.[0-9]*)?")
_ALWAYS_LOSSY = uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit


def copy_identifiers(source: Dataset, target: Dataset) -> None:
    """Copy what names the patient and study, byte for byte and under the same character set."""
    required = {keyword: raw(source, keyword) for keyword in _REQUIRED}
    target.update(item(**required, **_present(source, _OPTIONAL)))
    if character_set := values(source, "SpecificCharacterSet"):
        target.update(item(SpecificCharacterSet=character_set))


def patient_and_study(header: Dataset) -> dict[str, Any]:
    """Give the source's other facts about the patient and study, tidied."""
    attributes = {
        "PatientBirthDate": _tidy_date(text(header, "PatientBirthDate")),
        "PatientSex": _one_of(header, "PatientSex", "M", "F", "O"),
        "StudyDate": _tidy_date(text(header, "StudyDate")),
        "StudyTime": tidy_time(text(header, "StudyTime")),
    }
    if removed := _one_of(header, "PatientIdentityRemoved", "YES", "NO"):
        attributes["PatientIdentityRemoved"] = removed
    if removed == "YES" and not _present(header, _OPTIONAL[-2:]):
        attributes["DeidentificationMethod"] = "As in the source image"
    shifted = "LongitudinalTemporalInformationModified"
    if dates := _one_of(header, shifted, "UNMODIFIED", "MODIFIED", "REMOVED"):
        attributes[shifted] = dates
    return attributes


def time_zone(header: Dataset) -> timezone | None:
    """Give the zone of the source's times, if it names one. An object's own must share it."""
    if found := re.fullmatch(r"([+-])(0\d|1[0-4])([0-5]\d)", text(header, "TimezoneOffsetFromUTC")):
        offset = timedelta(hours=int(found[2]), minutes=int(found[3]))
        return timezone(-offset if found[1] == "-" else offset)
    return None


def colour_profile(header: Dataset) -> dict[str, Any]:
    """Give the source's ICC profile and the name of its colour space, if it has an RGB profile."""
    profile = getattr(header.get_item("ICCProfile", keep_deferred=True), "value", None)
    if not isinstance(profile, bytes) or (profile[16:20], profile[36:40]) != (b"RGB ", b"acsp"):
        return {}
    return {"ICCProfile": profile, **_present(header, ("ColorSpace",))}


def patient_orientation(header: Dataset) -> list[str]:
    """Give the directions of the source's rows and columns, or none if they are malformed."""
    written = text(header, "PatientOrientation").upper()
    return written.split("\\") if re.fullmatch(r"[APRLHF]{1,3}\\[APRLHF]{1,3}", written) else []


def lossy_history(header: Dataset, jpeg_ratio: float | None = None) -> dict[str, Any]:
    """Give the lossy compressions of the source, and after them a JPEG one at `jpeg_ratio`."""
    lossy = (
        text(header, "LossyImageCompression") == "01"
        or header.file_meta.TransferSyntaxUID in _ALWAYS_LOSSY
    )
    ratios, methods = [], []
    if lossy:
        ratios = values(header, "LossyImageCompressionRatio")
        ratios = [ratio[:16] for ratio in ratios] if all(map(_RATIO.fullmatch, ratios)) else []
        methods = _terms(header, "LossyImageCompressionMethod")
    if jpeg_ratio:
        lossy, ratios, methods = True, [*ratios, f"{jpeg_ratio:.1f}"], [*methods, "ISO_10918_1"]
    # The two lists go step by step, so one that lacks a step is left out.
    steps = max(len(ratios), len(methods), 1)
    lists = {"LossyImageCompressionRatio": ratios, "LossyImageCompressionMethod": methods}
    whole = {keyword: found for keyword, found in lists.items() if len(found) == steps}
    return {"LossyImageCompression": "01" if lossy else "00", **whole}


def tidy_time(value: str) -> str:
    """Give a time as DICOM writes it, or nothing if it is none."""
    digits = value.replace(":", "")
    valid = re.fullmatch(r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?", digits, re.ASCII)
    return digits if valid else ""


def _tidy_date(value: str) -> str:
    digits = re.sub(r"[-.]", "", value)
    try:
        valid = re.fullmatch(r"[12]\d{7}", digits, re.ASCII) and date.fromisoformat(digits)
    except ValueError:
        return ""
    return digits if valid else ""


def _one_of(header: Dataset, keyword: str, *allowed: str) -> str:
    value = text(header, keyword).upper()
    return value if value in allowed else ""


def _terms(source: Dataset, keyword: str) -> list[str]:
    """A code string's values, or none if any is malformed."""
    terms = [term.upper() for term in values(source, keyword)]
    return terms if all(re.fullmatch(r"[A-Z0-9_ ]{1,16}", term) for term in terms) else []


def _present(source: Dataset, keywords: tuple[str, ...]) -> dict[str, Any]:
    """Those of these attributes that have a value, with their text as bytes."""
    found = {keyword: _value(source, keyword) for keyword in keywords if keyword in source}
    return {keyword: value for keyword, value in found.items() if value}


def _value(source: Dataset, keyword: str) -> Any:
    if keyword not in _ITEMS:
        return _terms(source, keyword) if dictionary_VR(keyword) == "CS" else raw(source, keyword)
    try:
        entries = [_present(entry, _ITEMS[keyword]) for entry in source[keyword].value]
    except Exception:  # pydicom's errors for a damaged sequence share no base class.
        return []
    return [item(**entry) for entry in entries if entry]
