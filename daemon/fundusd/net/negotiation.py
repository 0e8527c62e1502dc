"""Tidying an association's request or answer, since pynetdicom is stricter than real peers."""

import re
from collections.abc import Iterator

REQUEST, ACCEPTANCE = 1, 2
_FIXED_PART = 74
_APPLICATION, _CONTEXTS, _SYNTAXES, _USER = 0x10, (0x20, 0x21), (0x30, 0x40), 0x50
_MAXIMUM_LENGTH, _ROLE = 0x51, 0x54
_USUAL_LENGTH = (16384).to_bytes(4)


def tidy(pdu: bytes) -> bytes:
    """Rewrite an A-ASSOCIATE-RQ or -AC with clean titles, and only the items that fundusd uses.

    PS3.8 9.3 has a receiver skip unknown items, and test only the lowest bit of the version.
    Raises `ValueError` if an item runs past the end.
    """
    if len(pdu) < _FIXED_PART:
        raise ValueError("shorter than its fixed part")
    parts = [bytes([0, pdu[7] & 1, 0, 0]), _title(pdu[10:26]), _title(pdu[26:42]), bytes(32)]
    user = [(_MAXIMUM_LENGTH, _USUAL_LENGTH)]
    for kind, value in _items(pdu[_FIXED_PART:]):
        if kind == _APPLICATION:
            parts.append(_item(kind, value.strip(b"\0 ")))
        elif kind in _CONTEXTS:
            uids = (_item(k, uid.strip(b"\0 ")) for k, uid in _items(value[4:]) if k in _SYNTAXES)
            parts.append(_item(kind, value[:4] + b"".join(uids)))
        elif kind == _USER:
            for sub_kind, sub_value in _items(value):
                if sub_kind == _MAXIMUM_LENGTH:
                    user[0] = sub_kind, sub_value
                elif sub_kind == _ROLE:
                    user.append((sub_kind, sub_value))
    body = b"".join([*parts, _item(_USER, b"".join(_item(*one) for one in user))])
    return pdu[:2] + len(body).to_bytes(4) + body


def _title(field: bytes) -> bytes:
    """A title ends at a null, as in C. A `?` stands for a byte that none may hold, or for none."""
    title = field.lstrip(b"\0 ").partition(b"\0")[0].strip()
    return (re.sub(rb"[^ -~]|\\", b"?", title) or b"?").ljust(16)


def _items(data: bytes) -> Iterator[tuple[int, bytes]]:
    start = 0
    while start + 4 <= len(data):
        end = start + 4 + int.from_bytes(data[start + 2 : start + 4])
        if end > len(data):
            raise ValueError("an item runs past the end")
        yield data[start], data[start + 4 : end]
        start = end


def _item(kind: int, value: bytes) -> bytes:
    return bytes([kind, 0]) + len(value).to_bytes(2) + value
