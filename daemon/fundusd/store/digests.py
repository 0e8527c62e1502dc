"""Digests: of a file, of its pixel data, and of whom it is filed under."""

import hashlib
import hmac
import unicodedata
from pathlib import Path
from typing import TYPE_CHECKING

from xxhash import xxh3_128

from fundusd.errors import reading

if TYPE_CHECKING:
    from pydicom import Dataset


def file_digest(path: Path) -> str:
    """The digest of a file's bytes, as the receiver computes it while they arrive."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, xxh3_128).hexdigest()


def bytes_digest(content: bytes) -> str:
    """The digest that a file with this content has."""
    return xxh3_128(content).hexdigest()


def pixel_digest(dataset: "Dataset") -> str | None:
    """The digest of the pixel data as it is stored, however it is cut into fragments."""
    from fundusd.images.formats import unwrapped

    with reading("the pixel data"):
        stored = dataset.get("PixelData")
    if not stored or not isinstance(stored, bytes):
        return None
    if not dataset["PixelData"].is_undefined_length:
        return bytes_digest(stored)
    with reading("the pixel data"):
        return bytes_digest(unwrapped(stored).rstrip(b"\0"))


def keyed(key: bytes, text: str) -> str:
    """A digest that cannot be matched with a guess without the installation's key."""
    return hmac.new(key, text.encode(), "sha256").hexdigest()[:32]


def identity(key: bytes, header: "Dataset") -> str:
    """The keyed digest of Patient ID, issuer, study and side."""
    from fundusd.header import header_side, patient_of, text

    parts = *patient_of(header), text(header, "StudyInstanceUID"), header_side(header)
    # Format 0001 stored this inner digest, so its jobs can be keyed without their files.
    return keyed(key, hashlib.sha256(ascii(parts).encode()).hexdigest()[:32])


def demographics(key: bytes, header: "Dataset") -> str:
    """The keyed digest of name and birth date, free of what archives change in passing."""
    from fundusd.header import text

    name = unicodedata.normalize("NFKC", text(header, "PatientName")).casefold()
    groups = "=".join(group.rstrip("^ ") for group in name.split("=")).rstrip("=")
    return keyed(key, ascii((groups, text(header, "PatientBirthDate").replace(".", ""))))
