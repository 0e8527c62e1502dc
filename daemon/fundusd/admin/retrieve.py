"""Finding studies in a PACS, and having it send their photographs to the daemon."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date

from pydicom import Dataset, uid

from fundusd.deliver.cstore import Form, Link, UnreachableError
from fundusd.header import text
from fundusd.objects.encoding import item
from fundusd.objects.series import describes_own_preview

FIND, MOVE = (Form(uid.UID(f"1.2.840.10008.5.1.4.1.2.2.{last}")) for last in (1, 2))
"""Of the study root model."""
_MODALITIES = "OP", "XC", "OT", "SC", ""
_PENDING, _UNKNOWN_DESTINATION, _LOW_PRIORITY = (0xFF00, 0xFF01), 0xA801, 2
_AT_ONCE = 100


class RetrieveError(Exception):
    """One request failed, and the next may not."""


@dataclass(frozen=True)
class Study:
    """A study that a PACS has listed."""

    uid: str
    patient_id: str


class Archive:
    """A PACS, on an open association for C-FIND and C-MOVE."""

    def __init__(self, link: Link, ae_title: str) -> None:
        """`ae_title` is the one by which the PACS knows the daemon."""
        if not (link.accepts(FIND) and link.accepts(MOVE)):
            raise UnreachableError("it does not accept study root C-FIND and C-MOVE")
        self._association, self._ae_title = link.association, ae_title

    def studies(self, key: date | str) -> list[Study]:
        """Find the studies of one day, or with one UID. A PACS may silently cut a longer list."""
        day, wanted = (f"{key:%Y%m%d}", "") if isinstance(key, date) else ("", key)
        found = self._find("STUDY", StudyDate=day, StudyInstanceUID=wanted, PatientID="")
        # Some match a study without a date to every day.
        exact = (
            one
            for one in found
            if text(one, "StudyDate" if day else "StudyInstanceUID").replace(".", "")
            == (day or wanted).replace(".", "")
        )
        return [
            Study(text(one, "StudyInstanceUID"), text(one, "PatientID"))
            for one in exact
            if text(one, "StudyInstanceUID")
        ]

    def photographs(self, study: Study) -> Iterator[tuple[str, list[str]]]:
        """Yield each series that may hold photographs, with its SOP Instance UIDs."""
        for series in self._find(
            "SERIES",
            StudyInstanceUID=study.uid,
            SeriesInstanceUID="",
            Modality="",
            SeriesDescription="",
        ):
            own = describes_own_preview(text(series, "SeriesDescription"))
            if (
                text(series, "Modality") in _MODALITIES
                and not own
                and (series_uid := text(series, "SeriesInstanceUID"))
            ):
                found = self._find(
                    "IMAGE",
                    StudyInstanceUID=study.uid,
                    SeriesInstanceUID=series_uid,
                    SOPInstanceUID="",
                )
                yield series_uid, [*filter(None, (text(one, "SOPInstanceUID") for one in found))]

    def move(self, study: Study, series_uid: str, instances: Sequence[str]) -> None:
        """Have the PACS send these instances to the daemon."""
        for start in range(0, len(instances), _AT_ONCE):
            keys = item(
                QueryRetrieveLevel="IMAGE",
                StudyInstanceUID=study.uid,
                SeriesInstanceUID=series_uid,
                SOPInstanceUID=list(instances[start : start + _AT_ONCE]),
            )
            self._check_link()
            answers = self._association.send_c_move(
                keys, self._ae_title, MOVE.sop_class, priority=_LOW_PRIORITY
            )
            self._finish([status for status, _ in answers], "sending")

    def _find(self, level: str, **keys: str) -> list[Dataset]:
        self._check_link()
        query = item(QueryRetrieveLevel=level, **keys)
        answers = list(self._association.send_c_find(query, FIND.sop_class, priority=_LOW_PRIORITY))
        self._finish([status for status, _ in answers], "searching")
        return [found for status, found in answers if found and status.Status in _PENDING]

    def _check_link(self) -> None:
        if not self._association.is_established:
            raise UnreachableError("the connection broke or timed out")

    def _finish(self, statuses: list[Dataset], doing: str) -> None:
        status = statuses[-1].get("Status") if statuses else None
        if status is None:
            raise UnreachableError(f"the connection broke or timed out while it was {doing}")
        if status == _UNKNOWN_DESTINATION:
            raise UnreachableError(f'it does not know where "{self._ae_title}" is; add that to it')
        if status:
            raise RetrieveError(f"the PACS answered {status:04X} while {doing}")
