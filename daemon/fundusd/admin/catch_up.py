"""Having Orthanc send the photographs that it could not forward, as when fundusd was down.

A DICOM query cannot tell when an instance reached a PACS. Orthanc's list of changes can, so it is
followed from the first contact on, and nothing older is ever asked for.
"""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

import requests

from fundus_db import studies
from fundus_db.database import Database, DatabaseError
from fundusd.config import Sender, Settings
from fundusd.images.scope import ANALYSED_CLASSES
from fundusd.logs import log
from fundusd.store.spool import CATCH_UP, Spool

_PAUSE_SECONDS, _RETRY_SECONDS = 30, 5
_TIMEOUT_SECONDS = 120
_PAST_THE_END = 2**62
_SLACK_SECONDS = 2


class CatchUpError(Exception):
    """Orthanc cannot be asked, or cannot send. The message quotes nothing that it said."""


class Orthanc:
    """The few calls of Orthanc's REST API that catching up needs."""

    def __init__(self, sender: Sender, ae_title: str) -> None:
        """`ae_title` is the one by which Orthanc knows the daemon."""
        assert sender.catch_up
        self._url, self._ae_title = sender.catch_up.get_secret_value(), ae_title
        self._session = requests.Session()
        self._session.trust_env = False

    def modality(self) -> str:
        """The name that the daemon has among Orthanc's modalities."""
        with _understood():
            known = self._call("GET", "modalities?expand")
            for name in known:
                if known[name]["AET"] == self._ae_title:
                    return str(name)
        raise CatchUpError(f'it has no modality with the AE title "{self._ae_title}"')

    def changes(self, since: int) -> Any:
        """One page of the changes after this number."""
        return self._call("GET", f"changes?since={since}&limit=100")

    def photograph_tags(self, instance: str) -> Any:
        """The tags of an instance that is still there and is a photograph from another."""
        facts = self._call("GET", f"instances/{instance}/metadata?expand", missing_ok=True) or {}
        if (
            facts.get("SopClassUid") in ANALYSED_CLASSES
            and facts.get("RemoteAET") != self._ae_title
        ):
            return self._call("GET", f"instances/{instance}/tags?simplify", missing_ok=True)
        return None

    def send(self, instance: str) -> None:
        """Have it store an instance in the daemon, and wait for that."""
        path = f"modalities/{quote(self.modality())}/store"
        self._call("POST", path, {"Resources": [instance], "Synchronous": True})

    def _call(self, method: str, path: str, body: Any = None, *, missing_ok: bool = False) -> Any:
        try:
            reply = self._session.request(
                method, f"{self._url}/{path}", json=body, timeout=_TIMEOUT_SECONDS
            )
        except requests.RequestException as error:
            raise CatchUpError(f"its REST API does not answer ({type(error).__name__})") from None
        if missing_ok and reply.status_code == 404:
            return None
        if not reply.ok:
            doing = "a photograph that it was to send" if body else "a request"
            raise CatchUpError(f"it answered {reply.status_code} to {doing}")
        return json.loads(reply.content.decode(errors="replace"))


@contextmanager
def _understood() -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError):
        raise CatchUpError("its answer is not one of Orthanc's") from None


class CatchUp:
    """Follows each sender that has `catch_up` in its settings.

    How far it has come is kept in the spool, so that an older database does not bring back what
    has been pruned since.
    """

    def __init__(self, settings: Settings, spool: Spool, database: Database) -> None:
        self._spool, self._database = spool, database
        title = settings.listen.ae_title
        self._senders = {s.label: Orthanc(s, title) for s in settings.senders if s.catch_up}
        self._troubles: dict[str, str] = {}

    def trouble(self) -> str | None:
        """Why some photographs may still be waiting in a PACS."""
        return "; ".join(self._troubles.values()) or None

    def run(self, stop: threading.Event) -> None:
        """Work until `stop` is set."""
        while self._senders:
            troubles = {}
            for label, orthanc in self._senders.items():
                try:
                    with _understood():
                        self._follow(label, orthanc, stop)
                except (CatchUpError, DatabaseError, OSError) as error:
                    troubles[label] = f"cannot catch up with {label}: {error}"
                    if troubles[label] != self._troubles.get(label):
                        log.warning("cannot catch up", sender=label, reason=str(error))
            self._troubles = troubles
            if stop.wait(_RETRY_SECONDS if troubles else _PAUSE_SECONDS):
                return

    def _follow(self, label: str, orthanc: Orthanc, stop: threading.Event) -> None:
        """Go to the end of the list. One that cannot be sent is tried again, and holds up none."""
        start = self._places().get(label, {"last": _PAST_THE_END, "owed": []})
        last, owed, failure = start["last"], list(start["owed"]), None
        wanted = [(instance, None) for instance in owed]
        while not stop.is_set():
            page = orthanc.changes(last)
            wanted += [(c["ID"], c["Date"]) for c in page["Changes"] if _is_new(c)]
            for instance, date in wanted:
                with suppress(ValueError):
                    owed.remove(instance)
                if (tags := orthanc.photograph_tags(instance)) and not self._has(tags, date):
                    try:
                        orthanc.send(instance)
                        log.info("caught up", sender=label)
                    except CatchUpError as error:
                        owed.append(instance)
                        failure = error
            last, wanted = page["Last"], []
            self._save(label, {"last": last, "owed": owed})
            if page["Done"]:
                break
        if failure:
            raise failure

    def _has(self, tags: Any, date: str | None) -> bool:
        """Whether it has come since Orthanc got it, or has been pruned."""
        stored = datetime.strptime(date, "%Y%m%dT%H%M%S").replace(tzinfo=UTC) if date else None
        since = stored.timestamp() - _SLACK_SECONDS if stored else None
        study = tags.get("StudyInstanceUID") or "", tags.get("PatientID") or ""
        return studies.has_arrived(self._database, tags["SOPInstanceUID"], study, since)

    def _places(self) -> dict[str, Any]:
        with suppress(FileNotFoundError, ValueError):
            return dict(json.loads((self._spool.root / CATCH_UP).read_bytes()))
        return {}

    def _save(self, label: str, place: dict[str, Any]) -> None:
        if (places := self._places()).get(label) != place:
            self._spool.write_anew(CATCH_UP, json.dumps(places | {label: place}))


def _is_new(change: Any) -> bool:
    return bool(change["ChangeType"] == "NewInstance")
