"""What an operator does to a job. Each looks at the job afresh, and says whether it acted."""

from collections.abc import Collection, Mapping, Sequence

from fundus_db import deliveries, duplicates, jobs
from fundus_db.database import Database, Transaction
from fundus_db.deliveries import NewDelivery
from fundus_db.states import NEED_A_PERSON, states_of
from fundus_db.tables import ORIGINAL, REPLAY, Damage, Delivery, DeliveryState, Job, JobState

_STUCK = DeliveryState.HELD, DeliveryState.REFUSED
RETRIED: frozenset[str] = frozenset({JobState.FAILED, DeliveryState.PENDING, *_STUCK})
"""The states that `retry` acts on."""
Routes = Mapping[str, Collection[str]]
"""For each kind of object, the destinations that a job's would go to today."""


def can_replay(job: Job) -> bool:
    """Whether a job may be reported again. A corrected one or a skipped copy has a successor."""
    busy = job.state in (JobState.QUEUED, JobState.RUNNING)
    return not (busy or job.pruned or job.corrected_by or (job.copy_of and not job.verdict))


def replay(
    database: Database, job_id: int, method: str | None, model: str | None, *, send: bool
) -> bool:
    """Queue a job to be analysed again, behind live work."""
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


def resend(database: Database, job_id: int, routed: Sequence[NewDelivery]) -> bool:
    """Send the same objects again. What is held stays held."""
    with database.write() as tx:
        job = tx.locked_job(job_id)
        if not routed or not can_replay(job):
            return False
        known = {(d.destination, d.file): d for d in job.deliveries}
        for new in routed:
            delivery = known.get((new.destination, new.file))
            if delivery is None:
                deliveries.attach(tx, job, [new], REPLAY)
            elif new.hold and not delivery.offered:
                delivery.state, delivery.reason = DeliveryState.HELD, new.hold
                delivery.token = delivery.commitment = None
            else:
                deliveries.make_pending(tx, delivery)
                delivery.priority = REPLAY
        job.unrouted &= all(new.kind == ORIGINAL for new in routed)
        tx.note(job.id, "queued for sending again")
        return True


def retry(
    database: Database, job_id: int, routes: Routes, wanted: Collection[str] = RETRIED
) -> bool:
    """Run a failed job again, and send what is refused, held or waiting, as far as `wanted`.

    What was bound for a destination that is not among its `routes` goes to those that lack it.
    If there is none, it stays with a person.
    """
    with database.write() as tx:
        job = tx.locked_job(job_id)
        routed = _routed(job)
        # Only a delivery that no sender has in hand may be hurried.
        again = [d for d in job.deliveries if d.state in wanted and not d.token]
        released = [_release(tx, job, d, routes.get(d.kind, ()), routed) for d in again]
        if failed := job.state in wanted and not job.pruned:
            jobs.requeue(job)
            job.crashes = 0
            tx.note(job.id, "queued again")
        if acted := failed or any(released):
            job.damage = None  # If it is still there, it will be found again.
        return acted


def without_route(job: Job, routes: Routes, wanted: Collection[str]) -> bool:
    """Whether `retry` would leave some of what is `wanted` with a person."""
    routed = _routed(job)
    return any(
        all(name != d.destination and (name, d.file) in routed for name in routes.get(d.kind, ()))
        for d in job.deliveries
        if d.state in wanted
    )


def _routed(job: Job) -> set[tuple[str, str]]:
    return {(d.destination, d.file) for d in job.deliveries if d.state != DeliveryState.CANCELLED}


def _release(
    tx: Transaction, job: Job, old: Delivery, today: Collection[str], routed: set[tuple[str, str]]
) -> bool:
    if old.destination in today:
        deliveries.note(tx, old, f"released from {old.state}")
        deliveries.make_pending(tx, old)
        return True
    if new := [name for name in today if (name, old.file) not in routed]:
        routed.update((name, old.file) for name in new)
        same = old.kind, old.file, old.sop_instance_uid
        deliveries.attach(tx, job, [NewDelivery(name, *same, digest=old.digest) for name in new])
        old.state, old.reason = DeliveryState.CANCELLED, f"rerouted to {', '.join(new)}"
        deliveries.note(tx, old, old.reason)
    elif old.state == DeliveryState.PENDING:
        old.state, old.reason = DeliveryState.HELD, deliveries.NOT_ROUTED
    return bool(new)


def needs_a_person(job: Job) -> bool:
    """Whether a job is on the list for a person."""
    return bool(states_of(job) & NEED_A_PERSON)


def confirm(database: Database, job_id: int) -> bool:
    """Record that a job corrects the earlier one that has its pixels under another UID."""
    with database.write() as tx:
        job = tx.locked_job(job_id)
        if not (wrong := job.same_pixels_as):
            return False
        job.same_pixels_as = None
        duplicates.correct(tx, job.id, wrong)
        return True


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
        elif job.unrouted:
            job.reason = "; ".join(filter(None, ("dismissed: no destination got it", job.reason)))
        job.unrouted, job.concern, job.same_pixels_as = False, None, None
        job.damage = job.damage and Damage.DISMISSED
        tx.note(job.id, "dismissed")
        return True
