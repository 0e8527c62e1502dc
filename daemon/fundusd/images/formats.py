"""Telling DICOM files and pictures from other files, whatever they are called."""

import mimetypes
import re
from os.path import splitext
from pathlib import Path

from PIL import Image, UnidentifiedImageError

NO_PICTURES = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"}
"""Pillow knows these too. They hold no photograph, and for EPS it would run Ghostscript."""
# Without a preamble, a file starts with the prefix, or with a tag of group 2 or 8.
_DICOM = re.compile(rb"(.{128})?DICM|\x02\0[\0-\x18]\0|\x08\0|\0\x08\0", re.DOTALL)
_UNDECODABLE = {
    "HEIF": re.compile(rb"....ftyp(hei|hev|mif1|msf1)", re.DOTALL),
    "JPEG XL": re.compile(rb"\xff\x0a|\0\0\0\x0cJXL "),
    "JPEG XR": re.compile(rb"II\xbc\x01"),
    "camera raw": re.compile(rb"FUJIFILMCCD|IIR[OS]|IIU\0|....ftypcrx |II\*\0....CR", re.DOTALL),
}
_MORE_SUFFIXES = {".dcm", ".dicom", ".e2e", ".fda", ".fds", ".heic", ".jls", ".jxl", ".raw"}


def first_bytes(path: Path | str) -> bytes:
    """Read as much of a file as it takes to tell its format."""
    with open(path, "rb") as file:  # noqa: PTH123
        return file.read(132)


def is_dicom(start: bytes) -> bool:
    """Whether a file that starts so is DICOM."""
    return bool(_DICOM.match(start))


def is_jpeg(start: bytes) -> bool:
    """Whether a file or frame that starts so is JPEG or JPEG-LS."""
    return start.startswith(b"\xff\xd8\xff")


def is_jpeg_2000(start: bytes) -> bool:
    """Whether a frame that starts so is JPEG 2000, bare or in a JP2 file's boxes."""
    return start.startswith((b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP  "))


def unwrapped(pixel_data: bytes) -> bytes:
    """Join the fragments of Pixel Data. Some writers leave out the offset table, or all items."""
    from pydicom.encaps import generate_fragments

    if not pixel_data.startswith(b"\xfe\xff\x00\xe0"):
        return pixel_data
    first, *rest = generate_fragments(pixel_data)
    is_table = rest and not (is_jpeg(first) or is_jpeg_2000(first))
    return b"".join(rest if is_table else [first, *rest])


def undecodable_format(start: bytes) -> str | None:
    """Name the format of a picture that Pillow has no decoder for."""
    return next((name for name, mark in _UNDECODABLE.items() if mark.match(start)), None)


def is_named_as_picture(path: str) -> bool:
    """Whether a file's ending is that of DICOM or of some picture format."""
    suffix = splitext(path)[1].lower()  # noqa: PTH122
    if mimetypes.types_map.get(suffix, "").startswith("image/") or suffix in _MORE_SUFFIXES:
        return True
    return Image.registered_extensions().get(suffix) in Image.OPEN.keys() - NO_PICTURES


def holds_picture(path: str) -> bool:
    """Whether a file's content is DICOM or a picture, sound or not. Raises `OSError`."""
    start = first_bytes(path)
    if is_dicom(start) or is_jpeg(start) or undecodable_format(start):
        return True
    try:
        with Image.open(path) as image:
            return image.format not in NO_PICTURES
    except Exception as error:
        # Text can start as one of Pillow's formats does, but holds no null.
        began = not isinstance(error, UnidentifiedImageError) and b"\0" in start
        return began or start.startswith((b"\x89PNG", b"II*\0", b"MM\0*"))
