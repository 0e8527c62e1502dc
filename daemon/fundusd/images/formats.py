"""Telling a file's format from its first bytes, whatever it is called."""

from pathlib import Path
from typing import Literal

Format = Literal["DICOM", "JPEG", "PNG", "TIFF"]
_SIGNATURES: dict[Format, tuple[bytes, ...]] = {
    "JPEG": (b"\xff\xd8\xff",),
    "PNG": (b"\x89PNG",),
    "TIFF": (b"II*\0", b"MM\0*", b"II+\0"),
    # Without a preamble, a file starts with a tag of group 2 or 8.
    "DICOM": (b"\x02\0\0\0", b"\x02\0\x01\0", b"\x08\0", b"\0\x08\0"),
}


def file_format(path: Path | str) -> Format | None:
    """Name a file's format, or None if it is none that fundusd reads."""
    with open(path, "rb") as file:  # noqa: PTH123
        start = file.read(132)
    if start[128:] == b"DICM":
        return "DICOM"
    return next((name for name, marks in _SIGNATURES.items() if start.startswith(marks)), None)
