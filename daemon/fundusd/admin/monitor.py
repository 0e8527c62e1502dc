"""Watching whether the daemon's parts get their work done."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress

from fundus_db import queries
from fundus_db.database import Database, DatabaseError
from fundus_db.tables import LIVE, JobState
from fundusd.config import Settings
from fundusd.receive.messages import Answered, Listening
from fundusd.runner import Runner
from fundusd.store.health import Health, destination_troubles
from fundusd.work.messages import Finished

_SILENT_SECONDS = 60
_REFUSAL_SECONDS = 600
"""How long a refusal counts, if no file is stored after it."""
_FAILURES_IN_A_ROW = 5
_OUT_OF_RESOURCES = 0xA700


class Monitor:
    """Gathers what the receiver, the workers and the queue say into one `Health`."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings, self._database = settings, database
        self.chores: list[Callable[[], str | None]] = []
        """For each background task, a way to ask what keeps it from its work."""
        self.destinations: dict[str, str] = {}
        """What is wrong with each destination that is in trouble."""
        self._backlog = self._failures = 0
        self._ticked = self._worker_seen = self._moved = time.monotonic()
        self._no_fundus = Counter[str]()
        """By camera, the photographs skipped for their pixels since its last good one."""
        self._next_in_line: int | None = None
        self._refusal: tuple[float, str] | None = None
        self._unreadable: str | None = None

    def on_answer(self, answer: Answered) -> None:
        """Hear what the receiver told a sender."""
        if answer.status == _OUT_OF_RESOURCES:
            self._refusal = time.monotonic(), answer.reason
        elif not answer.status:
            self._refusal = None

    def on_verdict(self, job: Finished) -> None:
        """Hear how a live job ended."""
        if job.verdict != JobState.SKIPPED:
            self._failures = self._failures + 1 if job.verdict == JobState.FAILED else 0
        if job.belies_header:
            self._no_fundus[job.camera] += 1
        elif job.verdict == "ok":
            del self._no_fundus[job.camera]

    def tick(self, runner: Runner) -> bool:
        """Look at the queue, if a second has passed since the last time. Says whether it had."""
        if (now := time.monotonic()) - self._ticked < 1:
            return False
        self._ticked, database = now, self._database
        if runner.workers.ready or not self._settings.analysis.workers:
            self._worker_seen = now
        found, self._unreadable = self.destinations, "the database is out of reach"
        with suppress(DatabaseError):
            self._backlog = queries.count_jobs(database, JobState.QUEUED, LIVE)
            waiting = queries.next_in_line(database) if self._backlog else None
            if waiting is None or waiting != self._next_in_line:
                self._next_in_line, self._moved = waiting, now
            if self._failures and not queries.count_jobs(database, JobState.FAILED, most=1):
                self._failures = 0
            found, self._unreadable = dict(destination_troubles(self._settings, database)), None
        down = {o.destination.name: f"is down: {o.trouble}" for o in runner.outboxes if o.trouble}
        self.destinations = found | down
        return True

    def health(self, runner: Runner, receiver: Listening | None) -> Health:
        """What is wrong just now, for `/health`, the pages and systemd."""
        now = time.monotonic()
        faults = {
            "the daemon's main loop is stuck": now - self._ticked > _SILENT_SECONDS,
            "the receiver has stopped": receiver is None,
            "no worker is running": now - self._worker_seen > _SILENT_SECONDS,
            **{f"sending to {o.destination.name} is stuck": o.stuck for o in runner.outboxes},
        }
        troubles = dict.fromkeys(self._troubles(runner, receiver))
        return Health(
            faults=[fault for fault in faults if faults[fault]],
            troubles=[*filter(None, troubles)],
            workers=runner.workers.ready,
            queued=self._backlog,
        )

    def _troubles(self, runner: Runner, receiver: Listening | None) -> Iterator[str | None]:
        now = time.monotonic()
        yield self._database.trouble or self._unreadable
        if receiver and receiver.trouble:
            yield receiver.trouble
        elif (refusal := self._refusal) and now - refusal[0] < _REFUSAL_SECONDS:
            yield f"the last file was refused: {refusal[1]}"
        yield from runner.workers.troubles
        # Whatever the cause. Three tries of one bad file are the longest that it rightly takes.
        if now - self._moved > 3 * self._settings.analysis.time_limit_seconds + _SILENT_SECONDS:
            yield "photographs wait, and none is being analysed"
        if self._failures >= _FAILURES_IN_A_ROW:
            yield "the latest photographs have all failed"
        for camera, count in [*self._no_fundus.items()]:
            if count >= _FAILURES_IN_A_ROW:
                yield f"the latest photographs from {camera} show no fundus, and are skipped"
        yield from (f"destination {name} {cause}" for name, cause in self.destinations.items())
        yield from (trouble() for trouble in self.chores)
