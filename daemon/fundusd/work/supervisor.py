"""Keeping the worker processes alive, on time, and in their leases."""

import signal
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait

from fundus_db import jobs
from fundus_db.database import LEASE_SECONDS, Database, DatabaseError
from fundusd.config import Settings
from fundusd.errors import UsageError
from fundusd.logs import log
from fundusd.processes.child import Child, become_worker
from fundusd.processes.wakeup import Wakeup
from fundusd.store.spool import Spool
from fundusd.work.messages import BoundFor, CannotStart, Finished, Step

_SILENT_SECONDS = 60
"""A worker that analyses nothing and still says nothing for this long is stuck."""
_START_SECONDS = 600
"""Workers start all at once and at low priority. A new one in its place would be no quicker."""


def _work(parent: Connection, settings: Settings, bell: Wakeup) -> None:
    become_worker()
    # Imported only in the child, so that the daemon itself holds no model.
    from fundusd.work.worker import work

    work(settings, parent, bell)


class _Child(Child):
    def __init__(self, settings: Settings) -> None:
        self.bell = Wakeup()
        super().__init__(_work, settings, self.bell)
        self.step: Step | None = None
        self.heard = time.monotonic()

    def end(self) -> None:
        super().end()
        self.bell.close()


class Workers:
    def __init__(
        self,
        settings: Settings,
        spool: Spool,
        database: Database,
        on_news: Callable[[BoundFor | Finished], None],
    ) -> None:
        self._settings, self._spool, self._database = settings, spool, database
        self._on_news = on_news
        self._children = [_Child(settings) for _ in range(settings.analysis.workers)]
        self._renewed = time.monotonic()
        self._started = self._stopping = False

    @property
    def ready(self) -> int:
        return sum(child.step is not None for child in self._children)

    def are_busy(self) -> bool:
        """Whether any has a job, or there is none here to take one."""
        steps = [child.step for child in list(self._children)]
        return not steps or any(step and step.token for step in steps)

    def wake(self) -> None:
        for child in list(self._children):
            child.bell.ring()

    def supervise(self, seconds: float) -> None:
        """Wait up to this long for news, and act on it."""
        talking = wait([child.pipe for child in self._children], seconds)
        for child in list(self._children):
            if fate := self._hear(child) if child.pipe in talking else self._overdue(child):
                self._replace(child, fate)
        self._started |= self.ready == len(self._children)
        tokens = [c.step.token for c in self._children if c.step and c.step.token]
        if tokens and time.monotonic() - self._renewed > LEASE_SECONDS / 5:
            with suppress(DatabaseError):
                jobs.renew(self._database, tokens)
            self._renewed = time.monotonic()

    def stop(self, deadline: float) -> None:
        """Let each finish its job until then. What is cut short costs no attempt."""
        self._stopping = True
        for child in self._children:
            child.process.terminate()
        self.wake()
        while self._children and time.monotonic() < deadline:
            self.supervise(0.1)
        for child in list(self._children):
            self._replace(child, "")

    def _hear(self, child: _Child) -> str | None:
        """Take one message. If there will be no more, say why."""
        try:
            message = child.pipe.recv()
        except (EOFError, OSError):
            child.process.join(1)
            code = child.process.exitcode or 0
            return f"its worker died ({signal.strsignal(-code) if code < 0 else f'exit {code}'})"
        match message:
            case Step():
                child.step, child.heard = message, time.monotonic()
            case Finished():
                child.step, child.heard = Step(), time.monotonic()
                self._on_news(message)
            case BoundFor():
                self._on_news(message)
            case CannotStart(reason):
                if not (self._started or self._stopping):
                    raise UsageError(reason)
                log.error("worker cannot start", reason=reason)
        return None

    def _overdue(self, child: _Child) -> str | None:
        if child.step is None:
            limit: float = _START_SECONDS
        elif child.step.analysing:
            limit = self._settings.analysis.time_limit_seconds
        else:
            limit = _SILENT_SECONDS
        return (
            f"it took longer than {limit:g} s" if time.monotonic() - child.heard > limit else None
        )

    def _replace(self, child: _Child, fate: str) -> None:
        child.end()
        self._children.remove(child)
        last = child.step or Step()
        if not self._stopping:
            log.error("worker lost", job=last.job_id or None, reason=fate)
            self._children.append(_Child(self._settings))
        if last.token:
            crash = fate if last.analysing and not self._stopping else None
            # If the database is out of reach, the lease runs out instead.
            with suppress(DatabaseError):
                if job := jobs.release(self._database, last.job_id, last.token, crash):
                    self._spool.discard_objects(job.id, last.token)
                    log.warning(job.state, job=job.id, reason=job.reason)
            self.wake()
