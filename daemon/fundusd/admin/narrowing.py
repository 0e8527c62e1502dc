"""Splitting a C-FIND that has more matches than a PACS will give."""

import string

Keys = dict[str, str]
MODALITIES = "OP", "XC", "OT", "SC"
"""Of series that may hold photographs."""
_CHARACTERS = string.digits + string.ascii_letters + "#()+-./:_"


def split(level: str, keys: Keys) -> list[Keys]:
    """Give narrower queries, in ways that PS3.4 C.2.2.2 has every PACS support, if any is left."""
    if level == "SERIES":
        return [] if keys["Modality"] else [keys | {"Modality": one} for one in MODALITIES]
    if level == "STUDY" and keys["StudyDate"]:
        return (
            _by_time(keys) or _by_prefix(keys, "PatientID") or _by_prefix(keys, "AccessionNumber")
        )
    return []


def _by_time(keys: Keys) -> list[Keys]:
    """The halves share a moment, and the day's ends are open, as a PACS may compare text."""
    first, _, last = keys.get("StudyTime", "").partition("-")
    start, end = _seconds(first or "000000"), _seconds(last or "240000")
    if end - start == 1:
        return []
    seconds = (start + end) // 2
    middle = f"{seconds // 3600:02}{seconds // 60 % 60:02}{seconds % 60:02}"
    return [keys | {"StudyTime": half} for half in (f"{first}-{middle}", f"{middle}-{last}")]


def _by_prefix(keys: Keys, keyword: str) -> list[Keys]:
    value = keys.get(keyword) or "*"
    if not value.endswith("*") or len(value) > 64:
        return []
    prefix = value.removesuffix("*")
    patterns = prefix, *(f"{prefix}{character}*" for character in _CHARACTERS)
    return [keys | {keyword: pattern} for pattern in patterns if pattern]


def _seconds(time: str) -> int:
    return int(time[:2]) * 3600 + int(time[2:4]) * 60 + int(time[4:6])
