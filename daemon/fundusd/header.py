"""Parsing DICOM files, and reading the header values that fundusd acts on."""

import io
import zlib
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO
from weakref import WeakKeyDictionary

from pydicom import Dataset, Sequence, config, dcmread, filereader, uid
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.multival import MultiValue
from pydicom.tag import Tag

from fundusd.errors import reading
from fundusd.limits import check_bytes, check_header

_LONGEST_VALUE = 2**16
"""Bytes. More is no text that fundusd acts on, and could be millions of values."""
_tag = lru_cache(1024)(Tag)
_read_elements = filereader.data_element_generator
_parsed = WeakKeyDictionary[BinaryIO, SimpleNamespace]()
"""How much has been parsed of each stream."""


def skip_value_checks() -> None:
    """Turn off pydicom's checks of each value, which give only warnings that nobody sees."""
    config.settings.reading_validation_mode = config.IGNORE
    config.settings.writing_validation_mode = config.IGNORE


def read_dicom(path: Path, *, pixels: bool = True) -> Dataset:
    """Parse a file, with or without a preamble. Raises `UnreadableError` or `OSError`."""
    check_bytes(path.stat().st_size)
    with reading("the DICOM data set"), path.open("rb") as file:
        start = file.read(132)
        file.seek(0)
        lacks_preamble = start.startswith(b"DICM") and not start.endswith(b"DICM")
        source = io.BytesIO(bytes(128) + file.read()) if lacks_preamble else file
        dataset = dcmread(source, force=True, stop_before_pixels=not pixels)
        if "TransferSyntaxUID" not in dataset.file_meta:
            implicit, little = dataset.original_encoding
            explicit = uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
            dataset.file_meta.TransferSyntaxUID = (
                uid.ImplicitVRLittleEndian if implicit else explicit
            )
        return dataset


def _inflate(deflated: bytes, window: int) -> bytes:
    """Measures first, so that a data set past the limit takes no memory."""
    inflater, size = zlib.decompressobj(window), 0
    for start in range(0, len(deflated), 4096):
        size += len(inflater.decompress(deflated[start : start + 4096]))
        check_bytes(size)
        if inflater.eof:
            break
    return zlib.decompress(deflated, window, size + 1)


def _read_counted(stream: BinaryIO, *arguments: Any, **options: Any) -> Iterator[Any]:
    """pydicom calls this for the data set, and for each item of a sequence."""
    count = _parsed.setdefault(stream, SimpleNamespace(items=0, attributes=0))
    count.items += 1
    check_header(count.items, count.attributes)

    def elements() -> Iterator[Any]:
        for element in _read_elements(stream, *arguments, **options):
            count.attributes += 1
            check_header(count.items, count.attributes)
            yield element

    return elements()


# pydicom has no setting for how much it will inflate or parse.
vars(filereader)["data_element_generator"] = _read_counted
vars(filereader)["zlib"] = SimpleNamespace(decompress=_inflate, MAX_WBITS=zlib.MAX_WBITS)


def raw(dataset: Dataset, keyword: str) -> bytes:
    """A text value as it was written, less its padding."""
    # pydicom would decode an empty value, and fail if its type is unknown.
    value = dataset.get_item(keyword, keep_deferred=True).value if keyword in dataset else None
    return (value if isinstance(value, bytes) else str(value or "").encode()).strip(b" \0")


def values(dataset: Dataset, keyword: str | int) -> list[str]:
    """An attribute's values as text; none if it is missing, empty or malformed."""
    try:
        if (element := dataset.get_item(_tag(keyword))) is None:
            return []
        if isinstance(element, RawDataElement):
            if len(element.value or b"") > _LONGEST_VALUE:
                return []
            # Decoding a copy leaves the bytes in place for `raw`.
            encoding = dataset.original_character_set
            element = convert_raw_data_element(element, encoding=encoding, ds=dataset)
        value = element.value
    except Exception:
        return []
    if isinstance(value, bytes):
        value = value.decode("latin-1")  # A private attribute of unknown type.
    if value is None or isinstance(value, Sequence):
        return []
    found = [
        str(part).strip(" \0")
        for part in (value if isinstance(value, MultiValue | list) else [value])
    ]
    return found if any(found) else []


def text(dataset: Dataset, keyword: str) -> str:
    """An attribute's values as one string, which is empty if there are none."""
    return "\\".join(values(dataset, keyword))


def number(dataset: Dataset, keyword: str, default: int = 0) -> int:
    """An attribute's value as a whole number, or `default` if it is none."""
    value = text(dataset, keyword)
    return int(value) if value.isdecimal() else default


def items(dataset: Dataset, keyword: str) -> list[Dataset]:
    """A sequence's items; none if it is missing, or is no sequence."""
    found = dataset.get(keyword)
    return list(found) if isinstance(found, Sequence) else []


def header_side(dataset: Dataset) -> str | None:
    """The eye that the header names: "L", "R" or None."""
    sides = (text(dataset, keyword).upper() for keyword in ("ImageLaterality", "Laterality"))
    return next((side for side in sides if side in ("L", "R")), None)


def pixel_spacing(dataset: Dataset) -> list[str]:
    """Give the Pixel Spacing as it is written, or none if it is absurd."""
    return values(dataset, "PixelSpacing") if _ratio(dataset, "PixelSpacing") else []


def pixel_aspect(dataset: Dataset) -> float:
    """Give a pixel's height over its width. It is 1 unless the header says something likely."""
    keywords = "PixelSpacing", "PixelAspectRatio", "NominalScannedPixelSpacing"
    return next(filter(None, (_ratio(dataset, keyword) for keyword in keywords)), 1.0)


def _ratio(dataset: Dataset, keyword: str) -> float | None:
    """The first of two values over the second, to a thousandth. No camera's passes 2 to 1."""
    try:
        height, width = map(float, values(dataset, keyword))
    except ValueError:
        return None
    return round(height / width, 3) if width > 0 and 0.5 <= height / width <= 2 else None


def patient_of(dataset: Dataset) -> tuple[str, ...]:
    """What tells one patient from another: the ID and its issuer.

    Decoding under a wrong character set can turn two IDs into one, so there the bytes count.
    """
    return tuple(
        raw(dataset, keyword).hex() if "\ufffd" in (value := text(dataset, keyword)) else value
        for keyword in ("PatientID", "IssuerOfPatientID")
    )
