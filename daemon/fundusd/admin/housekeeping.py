"""The daemon's chores: tidying the spool, pruning by age, and logging what commands did."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from fundus_db import clock, deliveries, history, installation, tallies
from fundus_db.database import LEASE_SECONDS, Database, DatabaseError
from fundus_db.tables import Job
from fundusd.config import Settings
from fundusd.errors import UnreadableError
from fundusd.header import read_dicom
from fundusd.logs import log
from fundusd.privacy import describe
from fundusd.receive.intake import Intake
from fundusd.store import digests, retention, tidying
from fundusd.store.database import read_key
from fundusd.store.provenance import provenance_of
from fundusd.store.spool import Spool

_ROUND_SECONDS, _GLANCE_SECONDS = 3600, 5
_RECEIVING_SECONDS = 120
"""A younger file without a job may be one that a receiver is about to record."""


class Housekeeping:
    """Does the chores in a thread of its own. One that fails keeps no other from running."""

    def __init__(self, settings: Settings, spool: Spool, database: Database) -> None:
        self._settings, self._spool, self._database = settings, spool, database
        self._intake, self._key = Intake(settings, spool, database), read_key(spool)
        self._expiry = (
            retention.Expiry(settings, spool, database) if settings.storage.keep_days else None
        )
        self._filling = self._counting = True
        self._prune_failure: str | None = None

    def trouble(self) -> str | None:
        """Why `keep_days` failed in the last round, if it did."""
        return self._prune_failure and f"pruning by age fails: {self._prune_failure}"

    def run(self, stop: threading.Event) -> None:
        """Work until `stop` is set."""
        # The second round comes once the leases of an earlier daemon have run out.
        due, pause = time.monotonic(), 2 * LEASE_SECONDS
        while True:
            _attempt(self._glance)
            if time.monotonic() >= due:
                self._round()
                due, pause = time.monotonic() + pause, _ROUND_SECONDS
            busy = self._filling and not _attempt(self._fill_in) and self._filling
            busy |= not _attempt(self._count) and self._counting
            if stop.wait(0.5 if busy else _GLANCE_SECONDS):
                return

    def _glance(self) -> None:
        for command in history.commands_to_log(self._database):
            log.info("command", number=command.id, user=command.user_name, did=command.text)
        # A command may have read newer settings than this daemon did.
        deliveries.hold_strays(self._database, [d.name for d in self._settings.destinations])

    def _round(self) -> None:
        _attempt(lambda: retention.empty_trash(self._database, self._spool))
        _attempt(lambda: self._intake.adopt_orphans(_RECEIVING_SECONDS))
        _attempt(lambda: tidying.sweep_results(self._spool, self._database))
        failure = _attempt(self._expire)
        self._prune_failure = failure if self._expiry else None
        _attempt(self._spool.keep_spare_room)

    def _expire(self) -> None:
        if self._expiry:
            self._spool.use_spare_room()
        clock.read_clock(self._database)
        if self._expiry and (count := self._expiry.run()):
            log.info("pruned", jobs=count)

    def _fill_in(self) -> None:
        self._filling = installation.fill_in(self._database, self._missing_columns)

    def _count(self) -> None:
        self._counting = tallies.count_due(self._database)

    def _missing_columns(self, job: Job) -> dict[str, Any]:
        """What format 0001 did not record of a stored photograph."""
        with suppress(OSError, UnreadableError):
            if not self._spool.damage(job.file, job.digest):
                dataset = read_dicom(self._spool.root / job.file)
                return {
                    "pixel_digest": digests.pixel_digest(dataset),
                    "demographics": digests.demographics(self._key, dataset),
                    **provenance_of(job.sender, dataset)._asdict(),
                }
        return {}


def _attempt(chore: Callable[[], None]) -> str | None:
    """Returns why it failed, if it did."""
    try:
        chore()
    except (DatabaseError, OSError) as error:
        reason = getattr(error, "strerror", None) or str(error)
        log.warning("housekeeping postponed", reason=reason)
        return reason
    except Exception as error:
        log.error("housekeeping failed", **describe(error))
        return "a fault in fundusd"
    return None
