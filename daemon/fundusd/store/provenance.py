"""Reading from a header where, when and by whom a photograph was taken."""

import re

from pydicom import Dataset

from fundus_db.cameras import Provenance
from fundusd.header import text

_LONGEST_TEXT = 64


def provenance_of(sender: str, header: Dataset) -> Provenance:
    """Describe a photograph's origin. Its camera is named `sender/station/serial number`."""

    def brief(keyword: str) -> str:
        # It is typed in commands and settings, and PostgreSQL cannot store a null character.
        value = text(header, keyword)[:_LONGEST_TEXT]
        return "".join(c if c.isprintable() else " " for c in value).strip()

    station, serial_number = brief("StationName"), brief("DeviceSerialNumber")
    date = re.sub(r"[.-]", "", brief("StudyDate"))
    return Provenance(
        camera=f"{sender}/{station}/{serial_number}".rstrip("/"),
        station=station,
        serial_number=serial_number,
        camera_model=brief("ManufacturerModelName"),
        institution=brief("InstitutionName"),
        operator=brief("OperatorsName").rstrip("^"),
        study_date=date if re.fullmatch(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d", date, re.A) else "",
        accession_number=brief("AccessionNumber"),
    )
