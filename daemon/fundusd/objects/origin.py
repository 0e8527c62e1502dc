"""The photograph that an object is made from, and the UIDs that follow from it."""

import hashlib
import uuid
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydicom import Dataset

from fundusd.header import patient_of, text
from fundusd.objects.encoding import Encoded, encoded_item, item


@dataclass(frozen=True)
class Origin:
    """All that an object's UIDs are derived from."""

    header: Dataset
    installation: str
    edition: str = ""
    """Tells a replay's series from the first one."""
    revision: str = ""
    """Tells this file from an earlier one with its UID."""

    def series_uid(self, kind: str) -> str:
        return derive_uid(self.installation, *self._study, kind, self.edition)

    def instance_uid(self, what: str) -> str:
        return derive_uid(self.series_uid(what), text(self.header, "SOPInstanceUID"), self.revision)

    def source_uid(self, keyword: str) -> str:
        """One of the source's UIDs, or a stand-in if it lacks that one."""
        return text(self.header, keyword) or derive_uid(
            *self._study, keyword, text(self.header, "SOPInstanceUID")
        )

    @cached_property
    def reference(self) -> Encoded:
        return self.reference_with()

    def reference_with(self, **more: Any) -> Encoded:
        return encoded_item(
            **more,
            ReferencedSOPClassUID=text(self.header, "SOPClassUID"),
            ReferencedSOPInstanceUID=self.source_uid("SOPInstanceUID"),
        )

    def series_reference(self, sequence: str) -> Dataset:
        """The source within its series. Each kind of object has its own name for the sequence."""
        return item(
            SeriesInstanceUID=self.source_uid("SeriesInstanceUID"), **{sequence: [self.reference]}
        )

    @cached_property
    def _study(self) -> tuple[str, ...]:
        return *patient_of(self.header), text(self.header, "StudyInstanceUID")


def derive_uid(*parts: str) -> str:
    digest = hashlib.sha256(ascii(parts).encode()).digest()
    return f"2.25.{uuid.UUID(bytes=digest[:16], version=5).int}"
