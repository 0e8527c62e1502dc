"""The photograph that an object is made from, and the UIDs that follow from it."""

import hashlib
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from pydicom import Dataset

from fundusd.header import patient_of, text
from fundusd.objects.encoding import Encoded, encoded_item, item


@dataclass(frozen=True)
class Origin:
    """Where a photograph's objects come from. The same origin always gives the same UIDs."""

    header: Dataset
    installation: str
    edition: str = ""
    """Tells a replay's objects from the first ones."""
    revision: str = ""
    """Tells this file from an earlier one with its UID."""
    place: int | None = None
    """Where the file came among those of its study, from 1. It has no part in a UID."""
    made: datetime = field(default_factory=lambda: datetime.now(UTC))

    def series_uid(self, kind: str) -> str:
        """Derive the UID of the series that holds this photograph's object of one kind."""
        return derive_uid(*self._identity, kind, "series")

    def instance_uid(self, what: str) -> str:
        """Derive the UID of an object, or of anything else that is named within one."""
        return derive_uid(*self._identity, what)

    def source_uid(self, keyword: str) -> str:
        """Give one of the source's UIDs, or a stand-in if it lacks that one."""
        return text(self.header, keyword) or derive_uid(
            *self._study, keyword, text(self.header, "SOPInstanceUID")
        )

    @cached_property
    def reference(self) -> Encoded:
        """The source's class and instance, as an item of a sequence."""
        return self.reference_with()

    def reference_with(self, **more: Any) -> Encoded:
        """Refer to the source in an item that has these attributes too."""
        return encoded_item(
            **more,
            ReferencedSOPClassUID=text(self.header, "SOPClassUID"),
            ReferencedSOPInstanceUID=self.source_uid("SOPInstanceUID"),
        )

    def series_reference(self, sequence: str) -> Dataset:
        """Refer to the source within its series. Each kind of object names the sequence its way."""
        return item(
            SeriesInstanceUID=self.source_uid("SeriesInstanceUID"), **{sequence: [self.reference]}
        )

    @cached_property
    def _study(self) -> tuple[str, ...]:
        return *patient_of(self.header), text(self.header, "StudyInstanceUID")

    @cached_property
    def _identity(self) -> tuple[str, ...]:
        source = text(self.header, "SOPInstanceUID")
        return self.installation, *self._study, source, self.revision, self.edition


def derive_uid(*parts: str) -> str:
    """Make a UID that follows from these parts alone."""
    digest = hashlib.sha256(ascii(parts).encode()).digest()
    return f"2.25.{uuid.UUID(bytes=digest[:16], version=5).int}"
