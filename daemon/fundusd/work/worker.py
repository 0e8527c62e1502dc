"""A worker process: claim a job, process it, record the outcome, and again."""

import errno
import gc
import os
import signal
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from fundus_db import jobs
from fundus_db.database import DatabaseError
from fundus_db.jobs import Claim, Outcome
from fundus_db.tables import LIVE, JobState
from fundus_detector import ModelError
from fundus_detector.detector import load_detector
from fundusd.analysis.failures import verdict_for
from fundusd.config import Settings
from fundusd.errors import UsageError
from fundusd.logs import configure_logs, log
from fundusd.processes.wakeup import POLL_SECONDS, Wakeup
from fundusd.store.database import open_database
from fundusd.store.spool import Spool
from fundusd.work.job import Attempt
from fundusd.work.messages import CannotStart, Finished, ObjectsComing, Progress

NICENESS = 3
"""A camera waits for the receiver, so workers give way a little. On a core that another busy
program wants too, a worker keeps a third of the time; at 10 it would keep a tenth."""
_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EROFS


def work(parent: Connection, settings: Settings, wakeup: Wakeup) -> None:
    """Work through the queue until SIGTERM."""
    configure_logs()
    with suppress(PermissionError):
        os.nice(NICENESS)
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    try:
        worker = Worker(settings, parent)
    except (ModelError, DatabaseError, UsageError) as error:
        parent.send(CannotStart(str(error)))
        stop.wait(1)
        return
    gc.freeze()
    parent.send(Progress())
    while not stop.is_set():
        try:
            busy = worker.work_once()
        except DatabaseError as error:
            log.warning("queue out of reach", reason=str(error))
            busy = False
        if not busy:
            parent.send(Progress(trouble=worker.trouble))
        wakeup.wait(0 if busy else POLL_SECONDS)


class Worker:
    """Takes one job at a time, and tells its supervisor how far it has come."""

    def __init__(self, settings: Settings, parent: Connection) -> None:
        self._settings, self._parent = settings, parent
        self._spool = Spool(settings.storage.directory)
        self._database = open_database(settings.storage, self._spool)
        load_detector(settings.analysis.method, settings.analysis.model)
        self._disk_fault: str | None = None

    @property
    def trouble(self) -> str | None:
        """Why its last try at a job came to nothing, if the disk or the database was the cause."""
        return self._database.trouble or self._disk_fault

    def work_once(self) -> bool:
        """Do one job, and say whether there was one to do. Raises `DatabaseError`."""
        job = jobs.claim(self._database)
        if job is None:
            self._disk_fault = None
            return False
        self._parent.send(Progress(job.id, job.token, analysing=True, trouble=self.trouble))
        log.info("claimed", job=job.id)
        started = time.monotonic()
        outcome = self._process(job)
        if outcome is None:
            return False
        self._disk_fault = None
        if not self._record(job, outcome):
            self._spool.discard_objects(job.id, job.token)
            log.warning("claim lost", job=job.id)
            return True
        verdict = outcome.verdict or outcome.state
        unclear = outcome.grade.clear is False and not self._settings.analysis.position_only
        live, inadequate = job.priority == LIVE, unclear or outcome.grade.positioned is False
        self._parent.send(
            Finished(job.sender, verdict, live, outcome.belies_header, job.camera, inadequate)
        )
        took, deliveries = round(1000 * (time.monotonic() - started)), len(outcome.deliveries)
        log.info(outcome.state, job=job.id, reason=outcome.reason, deliveries=deliveries, ms=took)
        return True

    def _process(self, job: Claim) -> Outcome | None:
        """A fault of the file is an outcome. A full disk or a lost database postpones the job."""
        attempt = Attempt(self._settings, self._spool, self._database, job)
        try:
            return attempt.run(lambda names: self._parent.send(ObjectsComing(names)))
        except Exception as error:
            self._spool.discard_objects(job.id, job.token)
            if isinstance(error, DatabaseError) or self._is_disk_fault(error):
                if isinstance(error, OSError):
                    self._disk_fault = f"results cannot be written: {error.strerror}"
                self._parent.send(Progress(trouble=self.trouble))
                log.warning("postponed", job=job.id, reason=str(error))
                jobs.release(self._database, job.id, job.token)
                return None
            status, reason = verdict_for(error, "a file in the spool cannot be used")
            return Outcome(JobState.SKIPPED if status == "skipped" else JobState.FAILED, reason)

    def _is_disk_fault(self, error: Exception) -> bool:
        """Whether the spool cannot take results, which would be so for any job."""
        return isinstance(error, OSError) and (
            error.errno in _NO_ROOM or Path(str(error.filename)).is_relative_to(self._spool.results)
        )

    def _record(self, job: Claim, outcome: Outcome) -> bool:
        """False if the claim has passed to another worker."""
        while True:
            self._parent.send(Progress(job.id, job.token, trouble=self._database.trouble))
            try:
                return jobs.finish(self._database, job.id, job.token, outcome)
            except DatabaseError as error:
                log.warning("not yet recorded", job=job.id, reason=str(error))
                time.sleep(1)
