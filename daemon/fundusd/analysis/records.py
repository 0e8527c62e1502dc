"""A result as plain data, and as one row of a table."""

from typing import Any

Record = dict[str, Any]

_HEAD = "source", "status", "reason", "method", "model", "width", "height", "field"
_PARTS = {
    "disc": ("x", "y", "confidence", "in_view", "diameter"),
    "fovea": ("x", "y", "confidence", "in_view"),
    "arch": (),
    "side": ("value", "confidence", "header"),
    "disc_fovea": ("pixels", "disc_diameters", "degrees"),
    "aperture": ("x", "y", "diameter"),
    "quality": ("score", "clear", "positioned", "advice"),
}
_LATER_COLUMNS = (
    ("disc", "whole"),
    ("disc", "to_edge"),
    ("fovea", "to_edge"),
    ("disc", "outline_estimated"),
    ("disc", "width"),
    ("disc", "height"),
    ("side", "disputed"),
)
"""They come last in a row, so that no column of the first release moves."""
UIDS = {
    "study_instance_uid": "StudyInstanceUID",
    "series_instance_uid": "SeriesInstanceUID",
    "sop_instance_uid": "SOPInstanceUID",
}
"""The keys that `detect` adds to a record, with their DICOM keywords."""


def bare_record(
    source: str, status: str, reason: str | None, method: str, model: str | None
) -> Record:
    """A record with every key, and no findings."""
    head = {"source": source, "status": status, "reason": reason, "method": method, "model": model}
    return dict.fromkeys([*_HEAD, *_PARTS]) | head


def flattened(record: Record) -> Record:
    """The same columns whatever was found. Outline and arch are left out."""
    row = {key: value for key, value in record.items() if key not in _PARTS}
    for part, keys in _PARTS.items():
        row |= {f"{part}_{key}": (record[part] or {}).get(key) for key in keys}
    return row | {f"{part}_{key}": (record[part] or {}).get(key) for part, key in _LATER_COLUMNS}


def detect_row(record: Record) -> Record:
    """Flatten one of `detect`'s records, with its UIDs last."""
    row = flattened(record)
    uids = {key: row.pop(key) for key in UIDS}
    return row | uids


def printable(value: Any) -> str:
    text = "" if value is None else str(value)
    return "".join(c if c.isprintable() or c == "\u3000" else ascii(c)[1:-1] for c in text)
