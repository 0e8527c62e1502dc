"""Keeping the worker processes alive, on time, and in their leases."""

import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait

from fundus_db import jobs
from fundus_db.database import LEASE_SECONDS, Database, DatabaseError
from fundusd.bell import Bell
from fundusd.config import Settings
from fundusd.errors import UsageError
from fundusd.logs import log
from fundusd.processes import CONTEXT, become_worker
from fundusd.spool import Spool

_SILENT_SECONDS = 60
"""A worker that analyses nothing and still says nothing for this long is stuck."""


@dataclass(frozen=True)
class Progress:
    """What a worker tells the daemon at each step."""

    job_id: int = 0
    token: str | None = None
    analysing: bool = False
    finished: tuple[str, str] | None = None
    """The sender and the verdict of the job that it has just recorded."""
    live: bool = False
    cannot_start: str | None = None
    bound_for: tuple[str, ...] = ()
    """The destinations that the job under way will have objects for. This is no step."""


def _work(settings: Settings, parent: Connection, bell: Bell) -> None:
    become_worker()
    # Imported only in the child, so that the daemon itself holds no model.
    from fundusd.worker import work

    work(settings, parent, bell)


class _Child:
    def __init__(self, settings: Settings) -> None:
        self.pipe, far_end = CONTEXT.Pipe(duplex=False)
        self.bell = Bell()
        self.process = CONTEXT.Process(
            target=_work, args=(settings, far_end, self.bell), daemon=True
        )
        self.process.start()
        far_end.close()
        self.progress: Progress | None = None
        self.heard = time.monotonic()

    def end(self) -> None:
        self.process.kill()
        self.process.join()
        self.pipe.close()
        self.bell.close()


class Workers:
    def __init__(
        self,
        settings: Settings,
        spool: Spool,
        database: Database,
        on_news: Callable[[Progress], None],
    ) -> None:
        self._settings, self._spool, self._database = settings, spool, database
        self._on_news = on_news
        self._children = [_Child(settings) for _ in range(settings.analysis.workers)]
        self._renewed = time.monotonic()
        self._started = self._stopping = False

    @property
    def ready(self) -> int:
        return sum(child.progress is not None for child in self._children)

    def wake(self) -> None:
        for child in list(self._children):
            child.bell.ring()

    def supervise(self, seconds: float) -> None:
        """Wait up to this long for news, and act on it."""
        wait([child.pipe for child in self._children], seconds)
        for child in list(self._children):
            if fate := self._fate(child):
                self._replace(child, fate)
        self._started |= self.ready == len(self._children)
        tokens = [c.progress.token for c in self._children if c.progress and c.progress.token]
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

    def _fate(self, child: _Child) -> str | None:
        """Why a worker must be replaced, if it must."""
        try:
            while child.pipe.poll():
                progress: Progress = child.pipe.recv()
                if progress.cannot_start:
                    if not (self._started or self._stopping):
                        raise UsageError(progress.cannot_start)
                    log.error("worker cannot start", reason=progress.cannot_start)
                    continue
                if not progress.bound_for:
                    child.progress, child.heard = progress, time.monotonic()
                self._on_news(progress)
        except (EOFError, OSError):
            child.process.join(1)
            code = child.process.exitcode or 0
            return f"its worker died ({signal.strsignal(-code) if code < 0 else f'exit {code}'})"
        analysing = child.progress and child.progress.analysing
        limit = self._settings.analysis.time_limit_seconds if analysing else _SILENT_SECONDS
        return (
            f"it took longer than {limit:g} s" if time.monotonic() - child.heard > limit else None
        )

    def _replace(self, child: _Child, fate: str) -> None:
        child.end()
        self._children.remove(child)
        last = child.progress or Progress()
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
