"""What each kind of result object is. It imports nothing heavy, since `detect` loads it."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from fundusd.config import ResultKind


class ObjectKind(NamedTuple):
    """How the objects of one kind are filed."""

    modality: str
    title: str
    """What its series' description calls it."""
    sop_class: str


REPORT_CLASSES = {
    "enhanced": "1.2.840.10008.5.1.4.1.1.88.22",
    "comprehensive": "1.2.840.10008.5.1.4.1.1.88.33",
}
KINDS: "dict[ResultKind, ObjectKind]" = {
    "report": ObjectKind("SR", "landmarks", REPORT_CLASSES["enhanced"]),
    "mask": ObjectKind("SEG", "disc mask", "1.2.840.10008.5.1.4.1.1.66.4"),
    "overlay": ObjectKind("PR", "overlay", "1.2.840.10008.5.1.4.1.1.11.2"),
    "preview": ObjectKind("OT", "preview", "1.2.840.10008.5.1.4.1.1.7"),
}
"""In the order of their series' numbers."""
