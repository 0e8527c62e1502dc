"""Keeping the worker processes alive, within their time limits, and in their leases."""

import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait

from fundus_db import jobs
from fundus_db.database import LEASE_SECONDS, Database, DatabaseError
from fundusd.config import Settings
from fundusd.errors import UsageError
from fundusd.logs import log
from fundusd.processes.child import Child, ChildLostError
from fundusd.processes.wakeup import Wakeup
from fundusd.store.spool import Spool
from fundusd.work.messages import CannotStart, Finished, ObjectsComing, Progress

_SILENT_SECONDS = 60
"""A worker that analyses nothing and still says nothing for this long is stuck."""


def _work(parent: Connection, settings: Settings, wakeup: Wakeup) -> None:
    # Imported only in the child, so that the daemon itself holds no model.
    from fundusd.work.worker import work

    work(parent, settings, wakeup)


class _WorkerProcess(Child):
    def __init__(self, settings: Settings) -> None:
        self.wakeup = Wakeup()
        self.progress: Progress | None = None
        """None until the worker has started."""
        super().__init__("worker", _work, settings, self.wakeup)


class Workers:
    """The worker processes. One that dies or hangs is replaced, and its job is given back."""

    def __init__(
        self,
        settings: Settings,
        spool: Spool,
        database: Database,
        on_message: Callable[[ObjectsComing | Finished], None],
    ) -> None:
        self._settings, self._spool, self._database = settings, spool, database
        self._on_message = on_message
        self._children = [_WorkerProcess(settings) for _ in range(settings.analysis.workers)]
        self._renewed = time.monotonic()
        self._started = self._stopping = False

    @property
    def ready(self) -> int:
        """How many have started."""
        return sum(child.progress is not None for child in self._children)

    @property
    def troubles(self) -> list[str]:
        """What keeps any of them from its work."""
        reports = (child.progress for child in list(self._children))
        return [report.trouble for report in reports if report and report.trouble]

    def wake(self) -> None:
        """Have the idle ones look for a job now."""
        for child in list(self._children):
            child.wakeup.wake()

    def supervise(self, seconds: float) -> None:
        """Wait up to this long for messages, act on them, and renew the workers' leases."""
        wait([child.pipe for child in self._children], seconds)
        for child in list(self._children):
            try:
                self._handle(child, child.receive(wait=False))
            except ChildLostError as lost:
                self._replace(child, str(lost))
        self._started |= self.ready == len(self._children)
        tokens = [c.progress.token for c in self._children if c.progress and c.progress.token]
        if tokens and time.monotonic() - self._renewed > LEASE_SECONDS / 5:
            with suppress(DatabaseError):
                jobs.renew(self._database, tokens)
            self._renewed = time.monotonic()

    def stop(self, deadline: float) -> None:
        """Let each finish its job until `deadline`. A job that is cut short loses no attempt."""
        self._stopping = True
        for child in self._children:
            child.process.terminate()
        self.wake()
        while self._children and time.monotonic() < deadline:
            self.supervise(0.1)
        for child in list(self._children):
            self._replace(child, "")

    def _handle(self, child: _WorkerProcess, message: object) -> None:
        match message:
            case Progress():
                child.progress, limit = message, self._settings.analysis.time_limit_seconds
                child.allow(limit if message.analysing else _SILENT_SECONDS)
            case Finished():
                self._handle(child, Progress())
                self._on_message(message)
            case ObjectsComing():
                self._on_message(message)
            case CannotStart(reason):
                if not (self._started or self._stopping):
                    raise UsageError(reason)
                log.error("worker cannot start", reason=reason)

    def _replace(self, child: _WorkerProcess, cause: str) -> None:
        child.end()
        self._children.remove(child)
        last = child.progress or Progress()
        if not self._stopping:
            log.error("worker lost", job=last.job_id or None, reason=cause)
            self._children.append(_WorkerProcess(self._settings))
        if last.token:
            crash = cause if last.analysing and not self._stopping else None
            # If the database is out of reach, the lease runs out instead.
            with suppress(DatabaseError):
                if job := jobs.release(self._database, last.job_id, last.token, crash):
                    self._spool.discard_objects(job.id, last.token)
                    log.warning(job.state, job=job.id, reason=job.reason)
            self.wake()
