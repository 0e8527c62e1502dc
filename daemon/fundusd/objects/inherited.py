"""What an object takes over from its source's header."""

import re
from datetime import date

from pydicom import Dataset

from fundusd.header import raw, values
from fundusd.objects.encoding import item

_COPIED = "PatientName", "PatientID", "ReferringPhysicianName", "StudyID", "AccessionNumber"
_COPIED_IF_PRESENT = "IssuerOfPatientID", "StudyDescription"


def copy_identifiers(source: Dataset, target: Dataset) -> None:
    """Byte for byte and under the same character set, so a PACS reads both objects alike."""
    present = (keyword for keyword in _COPIED_IF_PRESENT if raw(source, keyword))
    target.update(item(**{keyword: raw(source, keyword) for keyword in (*_COPIED, *present)}))
    if character_set := values(source, "SpecificCharacterSet"):
        target.update(item(SpecificCharacterSet=character_set))


def tidy_date(value: str) -> str:
    digits = re.sub(r"[-.]", "", value)
    try:
        return (
            digits
            if re.fullmatch(r"[12]\d{7}", digits, re.ASCII) and date.fromisoformat(digits)
            else ""
        )
    except ValueError:
        return ""


def tidy_time(value: str) -> str:
    digits = value.replace(":", "")
    return (
        digits
        if re.fullmatch(r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?", digits, re.ASCII)
        else ""
    )
