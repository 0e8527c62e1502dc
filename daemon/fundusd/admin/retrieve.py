"""Finding studies in a PACS, and having it send their photographs to the daemon."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date

from pydicom import Dataset, uid

from fundusd.admin.narrowing import MODALITIES, Keys, split
from fundusd.deliver.cstore import Form, Link, UnreachableError
from fundusd.header import text
from fundusd.objects.encoding import item
from fundusd.objects.series import describes_own_preview

FIND, MOVE = (Form(uid.UID(f"1.2.840.10008.5.1.4.1.2.2.{last}")) for last in (1, 2))
"""Of the study root model."""
_UNIQUE_KEYS = {
    "STUDY": "StudyInstanceUID",
    "SERIES": "SeriesInstanceUID",
    "IMAGE": "SOPInstanceUID",
}
_PENDING, _UNKNOWN_DESTINATION, _LOW_PRIORITY = (0xFF00, 0xFF01), 0xA801, 2
_CANCELLED, _AT_ONCE = 0xFE00, 100
_MOST_QUERIES = 5000
"""For one list, should a PACS cut every answer whatever it is asked."""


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
        self._troubles: list[str] = []
        self._queries_left = 0

    def take_troubles(self) -> list[str]:
        """Give what has failed since the last call. No such failure stops the other requests."""
        troubles, self._troubles = self._troubles, []
        return [*dict.fromkeys(troubles)]

    def studies(self, key: date | str) -> list[Study]:
        """Find the studies of one day, or with one UID."""
        day, wanted = (f"{key:%Y%m%d}", "") if isinstance(key, date) else ("", key)
        found, whole = self._find("STUDY", StudyDate=day, StudyInstanceUID=wanted, PatientID="")
        if not whole:
            self._troubles.append("the PACS does not list every study, however it is asked")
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

    def photographs(self, study: Study) -> Iterator[tuple[str, list[str] | None]]:
        """Yield each series that may hold photographs, with its SOP Instance UIDs.

        Where the PACS will not list them all, None stands for all of a series, or with an empty
        UID for all of the study.
        """
        keys = {"StudyInstanceUID": study.uid, "SeriesInstanceUID": ""}
        listed, whole = self._find("SERIES", **keys, Modality="", SeriesDescription="")
        if not whole:
            yield "", None
            return
        for series in listed:
            own = describes_own_preview(text(series, "SeriesDescription"))
            if (
                text(series, "Modality") in (*MODALITIES, "")
                and not own
                and (series_uid := text(series, "SeriesInstanceUID"))
            ):
                keys["SeriesInstanceUID"] = series_uid
                found, whole = self._find("IMAGE", **keys, SOPInstanceUID="")
                instances = [*filter(None, (text(one, "SOPInstanceUID") for one in found))]
                yield series_uid, instances if whole else None

    def move(self, study: Study, series_uid: str, instances: Sequence[str] | None) -> None:
        """Have the PACS send the daemon what `photographs` has named."""
        keys = {"StudyInstanceUID": study.uid} | (
            {"SeriesInstanceUID": series_uid} if series_uid else {}
        )
        if instances is None:
            self._move(item(QueryRetrieveLevel="SERIES" if series_uid else "STUDY", **keys))
            return
        for start in range(0, len(instances), _AT_ONCE):
            some = list(instances[start : start + _AT_ONCE])
            self._move(item(QueryRetrieveLevel="IMAGE", **keys, SOPInstanceUID=some))

    def _move(self, keys: Dataset) -> None:
        self._check_link()
        answers = self._association.send_c_move(
            keys, self._ae_title, MOVE.sop_class, priority=_LOW_PRIORITY
        )
        if status := self._last_status([status for status, _ in answers], "sending"):
            self._troubles.append(f"the PACS answered {status:04X} while sending")

    def _find(self, level: str, **keys: str) -> tuple[list[Dataset], bool]:
        """Give the matches, and whether they are known to be all."""
        self._queries_left = _MOST_QUERIES
        found, whole = self._search(level, keys)
        return [*found.values()], whole

    def _search(self, level: str, keys: Keys) -> tuple[dict[str, Dataset], bool]:
        """Narrow a query for as long as the PACS cuts its answer."""
        if not self._queries_left:
            return {}, False
        self._queries_left -= 1
        matches, status = self._query(level, keys)
        found = {text(one, _UNIQUE_KEYS[level]): one for one in matches}
        # Orthanc ends a cut list as cancelled; others are out of resources, or warn.
        if not status or not (matches or status >> 8 == 0xA7):
            # Orthanc also cancels when it had too many near misses, such as in another letter case.
            if status and status != _CANCELLED:
                self._troubles.append(f"the PACS answered {status:04X} while searching")
            return found, True
        parts = [self._search(level, narrower) for narrower in split(level, keys)]
        if not (parts or matches):
            self._queries_left = 0  # It is really out of resources.
        again = {name: one for part, _ in parts for name, one in part.items()}
        # A match that no part finds again shows that the parts leave some out.
        covered = level == "SERIES" or found.keys() <= again.keys()
        return found | again, bool(parts) and covered and all(whole for _, whole in parts)

    def _query(self, level: str, keys: Keys) -> tuple[list[Dataset], int]:
        self._check_link()
        query = item(QueryRetrieveLevel=level, **keys)
        answers = list(self._association.send_c_find(query, FIND.sop_class, priority=_LOW_PRIORITY))
        last = self._last_status([status for status, _ in answers], "searching")
        return [found for status, found in answers if found and status.Status in _PENDING], last

    def _check_link(self) -> None:
        if not self._association.is_established:
            raise UnreachableError("the connection broke or timed out")

    def _last_status(self, statuses: list[Dataset], doing: str) -> int:
        status = statuses[-1].get("Status") if statuses else None
        if status is None:
            raise UnreachableError(f"the connection broke or timed out while it was {doing}")
        if status == _UNKNOWN_DESTINATION:
            raise UnreachableError(f'it does not know where "{self._ae_title}" is; add that to it')
        return int(status)
