"""Queueing stored photographs again, and seeing that through, with the daemon or without it."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fundus_db import actions, history, queries
from fundus_db.database import Database
from fundus_db.deliveries import NewDelivery
from fundus_db.queries import Selection
from fundus_db.tables import DeliveryState, Job, JobState
from fundusd.config import Settings
from fundusd.header import read_dicom
from fundusd.runner import Runner
from fundusd.store.history import current_user
from fundusd.store.routing import route_objects, route_original
from fundusd.store.spool import Spool

_WINDOW = 100


@dataclass(frozen=True)
class Replay:
    """What to do with each job: analyse it again, or with `resend` only send it again."""

    resend: bool = False
    method: str | None = None
    model: Path | None = None
    send: bool = True
    dry_run: bool = False

    def queue(self, settings: Settings, spool: Spool, database: Database, job: Job) -> bool:
        """Queue one job. False if it is queued, a copy or corrected, or has nothing to send."""
        if not actions.can_replay(job):
            return False
        if self.resend:
            routed = _deliveries_to_resend(settings, spool, database, job)
            taken = bool(routed) and (self.dry_run or actions.resend(database, job.id, routed))
        else:
            model = str(self.model) if self.model else None
            taken = self.dry_run or actions.replay(
                database, job.id, self.method, model, send=self.send
            )
        if taken and not self.dry_run:
            history.note_jobs(database, [job.id], f"replay was asked for by {current_user()}")
        return taken


def _deliveries_to_resend(
    settings: Settings, spool: Spool, database: Database, job: Job
) -> list[NewDelivery]:
    """The original and the latest result, routed by today's settings."""
    header = read_dicom(spool.root / job.file, pixels=False)
    results = queries.results_of(database, job.id)
    objects = results[-1].objects if results else {}
    made = route_objects(settings, job.sender, header, objects, reuses_uid=job.reuses_uid)
    return [*route_original(settings, job, header, reuses_uid=job.reuses_uid), *made]


def follow(settings: Settings, spool: Spool, database: Database, ids: list[int]) -> Iterator[Job]:
    """Yield each job once it is analysed and each of its deliveries has been tried.

    While no daemon runs, the work is done here. Leases keep that safe if one starts meanwhile.
    """
    left, runner = sorted(ids), None
    try:
        while left:
            if runner is None and not spool.is_served():
                spool.become_owner()
                analysis = settings.analysis.model_copy(
                    update={"workers": settings.analysis.workers or 1}
                )
                runner = Runner(settings.model_copy(update={"analysis": analysis}), spool, database)
            down = {s.destination.name for s in runner.outboxes if s.trouble} if runner else set()
            jobs = list(queries.find(database, Selection(ids=tuple(left[:_WINDOW]))))
            served = {d.name for d in settings.destinations} - down
            busy = {job.id for job in jobs if _is_busy(job, served)}
            yield from (job for job in jobs if job.id not in busy)
            left[:_WINDOW] = sorted(busy)
            if runner:
                runner.step(0.25)
            elif busy:
                time.sleep(0.25)
    finally:
        if runner:
            runner.stop()


def _is_busy(job: Job, destinations: set[str]) -> bool:
    return job.state in (JobState.QUEUED, JobState.RUNNING) or any(
        d.state == DeliveryState.PENDING and not d.attempts and d.destination in destinations
        for d in job.deliveries
    )
