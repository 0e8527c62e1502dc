"""A worker process: claim a job, analyse it, record the outcome."""

import errno
import gc
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from fundus_db import jobs, queries
from fundus_db.database import DatabaseError
from fundus_db.jobs import Claim, Outcome
from fundus_db.tables import LIVE, Concern, JobState
from fundus_detector import Detector, ModelError
from fundus_detector.detector import load_detector
from fundusd.analysis.pipeline import READ_WIDTH, analyse
from fundusd.analysis.protocol import view_of
from fundusd.analysis.result import Result
from fundusd.config import Settings
from fundusd.errors import NotAPhotographError, UnreadableError, UsageError
from fundusd.images.photograph import read_photograph
from fundusd.logs import configure_logs, log
from fundusd.objects.build import build_objects
from fundusd.objects.encoding import encode
from fundusd.objects.origin import Origin
from fundusd.privacy import describe
from fundusd.processes.wakeup import POLL_SECONDS, Wakeup
from fundusd.store.database import open_database
from fundusd.store.routing import destinations_for, route_objects
from fundusd.store.spool import Spool
from fundusd.work.messages import BoundFor, CannotStart, Finished, Step
from fundusd.work.resent_uids import fingerprint, trace

_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EROFS
_FLOOD = 12
"""Files that come faster than they are analysed. More than so many are no patient's visit."""


class Worker:
    def __init__(self, settings: Settings, parent: Connection) -> None:
        self._settings, self._parent = settings, parent
        self._spool = Spool(settings.storage.directory)
        self._database = open_database(settings.storage, self._spool)
        self._in_spare_time = ThreadPoolExecutor(1, initializer=_take_only_spare_time)
        load_detector(settings.analysis.method, settings.analysis.model)

    def work_once(self, *, in_flood: bool) -> bool:
        """Do one job, if there is one. Raises `DatabaseError` when the queue is out of reach."""
        job = jobs.claim(self._database)
        if job is None:
            return False
        self._parent.send(Step(job.id, job.token, analysing=True))
        log.info("claimed", job=job.id)
        started = time.monotonic()
        try:
            # A machine with no time to spare would make it overrun, so only a first attempt yields.
            if in_flood and not job.crashes:
                outcome = self._in_spare_time.submit(self._try, job).result()
            else:
                outcome = self._try(job)
        except (OSError, DatabaseError) as error:
            self._parent.send(Step())
            self._spool.discard_objects(job.id, job.token)
            log.warning("postponed", job=job.id, reason=str(error))
            jobs.release(self._database, job.id, job.token)
            return False
        if not self._finish(job, outcome):
            self._spool.discard_objects(job.id, job.token)
            log.warning("claim lost", job=job.id)
            return True
        self._parent.send(
            Finished(job.sender, outcome.verdict or outcome.state, job.priority == LIVE)
        )
        took = round(1000 * (time.monotonic() - started))
        log.info(
            outcome.state,
            job=job.id,
            reason=outcome.reason,
            deliveries=len(outcome.parcels),
            ms=took,
        )
        return True

    def _finish(self, job: Claim, outcome: Outcome) -> bool:
        while True:
            self._parent.send(Step(job.id, job.token))
            try:
                return jobs.finish(self._database, job.id, job.token, outcome)
            except DatabaseError as error:
                log.warning("not yet recorded", job=job.id, reason=str(error))
                time.sleep(1)

    def _try(self, job: Claim) -> Outcome:
        """Faults of the file fail the job. Those of the disk or database are raised."""
        try:
            return self._analyse(job)
        except NotAPhotographError as error:
            return Outcome(JobState.SKIPPED, str(error))
        except (UnreadableError, ModelError) as error:
            reason = str(error)
        except DatabaseError:
            raise
        except OSError as error:
            if error.errno in _NO_ROOM:
                raise
            reason = f"a file in the spool cannot be used: {error.strerror}"
        except Exception as error:
            reason = "a fault in fundusd: {error} at {where}".format(**describe(error))
        self._spool.discard_objects(job.id, job.token)
        return Outcome(JobState.FAILED, reason)

    def _analyse(self, job: Claim) -> Outcome:
        settings, path = self._settings, self._spool.root / job.file
        photograph = read_photograph(path, READ_WIDTH)
        if (header := photograph.header) is None:
            raise UnreadableError("not a DICOM file")
        picture = fingerprint(photograph.pixels, photograph.width, photograph.height)
        lineage = trace(job, picture, queries.last_with_uid(self._database, job))
        if lineage.copy_of:
            return Outcome(JobState.SKIPPED, f"a copy of job {lineage.copy_of}", lineage)
        destinations = list(destinations_for(settings, job.sender, header))
        if job.send and (names := tuple(d.name for d in destinations if d.send != ("original",))):
            self._parent.send(BoundFor(names))
        analysis = analyse(path, self._detector(job), photograph)
        result = analysis.result
        earlier = (
            [r for r in queries.results_of(self._database, job.id) if r.objects]
            if job.replay
            else []
        )
        # The predecessor is the last report that a PACS may have, not a trial that stayed here.
        routed = queries.routed_uids(self._database, job.id) if earlier else set()
        reports = [r.objects["report"] for r in earlier]
        reports = [r for r in reports if r["sop_instance_uid"] in routed] or reports
        origin = Origin(
            header,
            self._database.installation,
            edition=f"{job.replay} {result.landmarks.model}" if job.replay else "",
            revision=f"{lineage.revision} {job.digest}" if lineage.revision else "",
        )
        built = build_objects(
            analysis,
            origin,
            mask_margin=settings.analysis.mask_margin,
            report_class=settings.analysis.report_class,
            preview=any("preview" in d.send for d in destinations),
            predecessor=reports[-1] if reports else None,
        )
        files = self._spool.write_objects(
            job.id, job.token, {kind: encode(built[kind]) for kind in built}
        )
        objects = {
            kind: {
                "file": files[kind],
                "sop_class_uid": str(dataset.SOPClassUID),
                "sop_instance_uid": str(dataset.SOPInstanceUID),
                "series_uid": str(dataset.SeriesInstanceUID),
            }
            for kind, dataset in built.items()
        }
        parcels = route_objects(
            settings, job.sender, header, objects, reuses_uid=lineage.reuses_uid
        )
        state, verdict = JobState.DONE if objects else JobState.SKIPPED, result.landmarks.status
        return Outcome(
            state,
            result.reason,
            lineage,
            verdict,
            result.stored(),
            objects,
            parcels if job.send else (),
            view_of(result),
            _concern(result),
        )

    def _detector(self, job: Claim) -> Detector:
        usual = self._settings.analysis
        method = job.method or usual.method
        if job.model:
            return load_detector(method, Path(job.model))
        return load_detector(method, usual.model if method == usual.method else None)


def _concern(result: Result) -> Concern | None:
    if result.landmarks.status == "ungradable":
        return Concern.RETAKE
    return Concern.DISPUTED if result.side_disputed else None


def _take_only_spare_time() -> None:
    """For this thread, and for good. The receiver then gets a core the moment that it wakes."""
    with suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))


def work(settings: Settings, parent: Connection, bell: Wakeup) -> None:
    configure_logs()
    # A camera waits for the receiver, and the queue can wait for a worker.
    with suppress(PermissionError):
        os.nice(10)
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    try:
        worker = Worker(settings, parent)
    except (ModelError, DatabaseError, UsageError) as error:
        parent.send(CannotStart(str(error)))
        stop.wait(1)
        return
    gc.freeze()
    parent.send(Step())
    arrived = lately = 0
    while not stop.is_set():
        try:
            busy = worker.work_once(in_flood=lately > 0 and arrived > _FLOOD)
        except DatabaseError as error:
            log.warning("queue out of reach", reason=str(error))
            busy = False
        if not busy:
            parent.send(Step())
        lately = bell.wait(0 if busy else POLL_SECONDS)
        arrived = arrived + lately if busy and lately else 0
