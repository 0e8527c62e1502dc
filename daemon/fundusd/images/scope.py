"""Which objects are colour fundus photographs, as far as their headers tell."""

import re

from pydicom import Dataset, uid

from fundusd.errors import NotAPhotographError
from fundusd.header import items, number, text, values

MANUFACTURER = "fundusd"
OWN_OBJECT = "made by fundusd"

ANALYSED_CLASSES = (
    uid.OphthalmicPhotography8BitImageStorage,
    uid.OphthalmicPhotography16BitImageStorage,
    uid.WideFieldOphthalmicPhotographyStereographicProjectionImageStorage,
    uid.WideFieldOphthalmicPhotography3DCoordinatesImageStorage,
    uid.VLPhotographicImageStorage,
    uid.SecondaryCaptureImageStorage,
    uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
)
DECODED_SYNTAXES = (
    *uid.UncompressedTransferSyntaxes,
    uid.RLELossless,
    *uid.JPEGTransferSyntaxes,
    uid.UID("1.2.840.10008.1.2.4.53"),  # JPEG's spectral selection and full progression, retired
    uid.UID("1.2.840.10008.1.2.4.55"),
    *uid.JPEGLSTransferSyntaxes,
    uid.JPEG2000Lossless,
    uid.JPEG2000,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
    uid.HTJ2K,
)
ONE_COLOUR = "RED", "GREEN", "BLUE"
OTHER_LIGHT = (
    *("REDFREE", "INFRARED", "IR", "NIR"),
    *("FA", "FAG", "FFA", "FLUORESCEIN", "ICG", "ICGA"),
    *("AF", "FAF", "FAFGREEN", "FAFBLUE", "AUTOFLUORESCENCE"),
)
"""The standard's terms for an Image Type, and those that cameras' makers have added."""
_EXTERNAL_CAMERA = {"409903006", "R-1021B"}
_OUTER_EYE = {
    *("31636006", "T-AA050"),  # anterior chamber
    *("29445007", "T-AA860"),  # conjunctiva
    *("28726007", "T-AA200"),  # cornea
    *("80243003", "T-AA810"),  # eyelid
    *("41296002", "T-AA500"),  # iris
    *("78076003", "T-AA700"),  # lens
    *("18619003", "T-AA110"),  # sclera
    *("43045000", "T-AA862"),  # lacrimal caruncle
    *("13561001", "T-AA910"),  # lacrimal gland
    *("3954005", "T-AA940"),  # lacrimal sac
    *("62736007", "T-AA830"),  # lower eyelid
    *("38934000", "T-AA820"),  # upper eyelid
}


def is_own(header: Dataset) -> bool:
    return text(header, "Manufacturer") == text(header, "ManufacturerModelName") == MANUFACTURER


def claims_fundus(header: Dataset) -> bool:
    """Whether the header says that an eye's camera took it, as a scanned form's does not."""
    sop_class = uid.UID(text(header, "SOPClassUID"))
    return "Ophthalmic Photography" in sop_class.name or text(header, "Modality") == "OP"


def check_scope(header: Dataset) -> None:
    """Raise `NotAPhotographError` with the reason, unless the pixels are to decide."""
    if reason := _out_of_scope(header):
        raise NotAPhotographError(reason)


def _out_of_scope(header: Dataset) -> str | None:
    if is_own(header):
        return OWN_OBJECT
    sop_class = uid.UID(text(header, "SOPClassUID"))
    if sop_class not in ANALYSED_CLASSES:
        name = sop_class.name if sop_class.keyword else "an object of an unknown class"
        return f"not a colour fundus photograph: {name}"
    image_type = [value.upper() for value in values(header, "ImageType")[2:]]
    light = next(filter(None, map(_other_light, image_type)), None)
    contrast = _codes(header, "ContrastBolusAgentSequence") or text(header, "ContrastBolusAgent")
    causes = {
        "it is a montage": "MONTAGE" in image_type,
        f"its Image Type is {light}": light,
        "a contrast agent was given": contrast and str(contrast).upper() != "NONE",
        "it is from an external camera": _codes(header, "AcquisitionDeviceTypeCodeSequence")
        & _EXTERNAL_CAMERA,
        "it shows the outer eye": _codes(header, "AnatomicRegionSequence") & _OUTER_EYE,
        "it has several frames": number(header, "NumberOfFrames") > 1,
        "it is grey": text(header, "PhotometricInterpretation").startswith("MONOCHROME"),
    }
    cause = next((cause for cause, holds in causes.items() if holds), None)
    return cause and f"not a colour fundus photograph: {cause}"


def _other_light(value: str) -> str | None:
    """The term, however it is spaced, or as the last word after a maker's own."""
    words = re.findall("[A-Z]+", value) or [""]
    if (whole := "".join(words)) in (*ONE_COLOUR, *OTHER_LIGHT):
        return whole
    return words[-1] if words[-1] in OTHER_LIGHT else None


def _codes(header: Dataset, keyword: str) -> set[str]:
    return {text(item, "CodeValue") for item in items(header, keyword)} - {""}
