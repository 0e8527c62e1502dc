"""What an operator does to a job. Each looks at the job afresh, and says whether it acted."""

from collections.abc import Collection, Sequence

from fundus_db import deliveries, jobs
from fundus_db.database import Database
from fundus_db.deliveries import Parcel
from fundus_db.queries import states_of
from fundus_db.tables import ACCEPTED, REPLAY, Concern, DeliveryState, Job, JobState

_STUCK = DeliveryState.HELD, DeliveryState.REFUSED
RETRIED: frozenset[str] = frozenset({JobState.FAILED, DeliveryState.PENDING, *_STUCK})


def can_replay(job: Job) -> bool:
    """A corrected photograph or a copy must not be reported again; its successor is."""
    busy = job.state in (JobState.QUEUED, JobState.RUNNING)
    return not (busy or job.pruned or job.corrected_by or job.copy_of)


def replay(
    database: Database, job_id: int, method: str | None, model: str | None, *, send: bool
) -> bool:
    with database.write() as tx:
        job = tx.locked_job(job_id)
        if not can_replay(job):
            return False
        jobs.requeue(job)
        job.priority, job.crashes = REPLAY, 0
        job.method, job.model, job.send = method, model, send
        terms = ["queued for replay", method and f"by {method}", "" if send else "not to be sent"]
        tx.note(job.id, ", ".join(filter(None, terms)))
        return True


def resend(database: Database, job_id: int, parcels: Sequence[Parcel]) -> bool:
    """Send the same objects again. What is held stays held."""
    with database.write() as tx:
        job = tx.locked_job(job_id)
        if not parcels or not can_replay(job):
            return False
        known = {(d.destination, d.file): d for d in job.deliveries}
        for parcel in parcels:
            delivery = known.get((parcel.destination, parcel.file))
            if delivery is None:
                deliveries.attach(tx, job, [parcel], REPLAY)
            elif parcel.hold and not delivery.offered:
                delivery.state, delivery.reason = DeliveryState.HELD, parcel.hold
                delivery.token = delivery.commitment = None
            else:
                deliveries.make_pending(tx, delivery)
                delivery.priority = REPLAY
        job.unrouted &= all(parcel.file == job.file for parcel in parcels)
        tx.note(job.id, "queued for sending again")
        return True


def retry(database: Database, job_id: int, wanted: Collection[str] = RETRIED) -> bool:
    """Run a failed job again, and send what is refused, held or waiting, as far as `wanted`."""
    with database.write() as tx:
        job = tx.locked_job(job_id)
        # Only a delivery that no sender has in hand may be hurried.
        again = [d for d in job.deliveries if d.state in wanted and not d.token]
        for delivery in again:
            tx.note(
                job.id, f"{delivery.kind} for {delivery.destination} released from {delivery.state}"
            )
            deliveries.make_pending(tx, delivery)
        if failed := job.state in wanted and not job.pruned:
            jobs.requeue(job)
            job.crashes = 0
            tx.note(job.id, "queued again")
        return failed or bool(again)


def needs_a_person(job: Job) -> bool:
    return bool(states_of(job) & {*_STUCK, "withdraw", "unrouted", JobState.FAILED, *Concern})


def dismiss(database: Database, job_id: int) -> bool:
    """Record that a person has seen to a job: nothing of it that is stuck is to be sent."""
    with database.write() as tx:
        job = tx.locked_job(job_id)
        if not needs_a_person(job):
            return False
        for delivery in job.deliveries:
            delivery.withdraw = False
            if delivery.state in _STUCK:
                delivery.state = DeliveryState.CANCELLED
                delivery.reason = f"dismissed: {delivery.reason}"
        if job.state == JobState.FAILED:
            job.state, job.reason = JobState.SKIPPED, f"dismissed: {job.reason}"
        job.unrouted, job.concern = False, None
        tx.note(job.id, "dismissed")
        return True


def obstacles_to_pruning(job: Job, named: Collection[str]) -> set[str]:
    """None if it has deliveries that were all accepted, or if its other states are all named."""
    harmless = {"ungradable", *Concern, *ACCEPTED}
    if job.deliveries or job.unrouted:
        harmless |= {JobState.DONE, JobState.SKIPPED}
    return states_of(job) - harmless - (set(named) - {JobState.RUNNING})


def prune(database: Database, job_id: int, named: Collection[str]) -> list[str]:
    """Forget a job's patient, results and history. Returns the files that may now be deleted."""
    with database.write() as tx:
        job = tx.locked_job(job_id)
        if job.pruned or obstacles_to_pruning(job, named):
            return []
        files = [job.file, *(o["file"] for r in job.results for o in r.objects.values())]
        if not any(d.offered for d in job.deliveries) and not job.copy_of:
            # Nothing of it ever left, so when it comes again it is news and not a copy.
            job.fingerprint = None
        job.pruned, job.concern = True, None
        job.patient_id = job.patient_name = job.name_key = ""
        job.results, job.events = [], []
        # What a destination may have stays known, in case a correction comes.
        job.deliveries = [
            d for d in job.deliveries if d.offered and d.state != DeliveryState.REFUSED
        ]
        for delivery in job.deliveries:
            delivery.withdraw, delivery.token, delivery.commitment = False, None, None
            if delivery.state not in ACCEPTED:
                delivery.state = DeliveryState.CANCELLED
        if job.state == JobState.QUEUED:
            job.state = JobState.SKIPPED
        return files


def credit(database: Database, job_id: int, who_did_what: str) -> None:
    with database.write() as tx:
        tx.note(job_id, who_did_what)
