"""A job's way from its arrival to a final state."""

import secrets
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import bindparam, select, update
from sqlalchemy.orm import aliased

from fundus_db import deliveries
from fundus_db.database import LEASE_SECONDS, Database, Transaction
from fundus_db.deliveries import Parcel
from fundus_db.tables import Job, JobState, Result

CRASH_LIMIT = 3

_earlier = aliased(Job)
# Files with one UID are judged in the order that they came, since each is compared with the last.
_WAITS_ITS_TURN = (
    select(_earlier.id)
    .where(_earlier.sop_instance_uid == Job.sop_instance_uid, _earlier.id < Job.id)
    # The empty string keeps SQLite on the UID's index, off the one that spans the backlog.
    .where(_earlier.state.concat("").in_([JobState.QUEUED, JobState.RUNNING]))
    .where(_earlier.fingerprint.is_(None))
    .exists()
)
_NEXT = (
    select(Job)
    .where(Job.state == JobState.QUEUED, ~_WAITS_ITS_TURN)
    .order_by(Job.priority, Job.id)
    .limit(1)
    .with_for_update(skip_locked=True)
)
# A lease that ends further off than any is given for dates from before the clock was set back.
_LAPSED = (
    select(Job)
    .where(Job.state == JobState.RUNNING)
    .where(~Job.lease_until.between(bindparam("now"), bindparam("now") + 2 * LEASE_SECONDS))
    .with_for_update(skip_locked=True)
)


@dataclass(frozen=True)
class Lineage:
    """How a file stands to those that came before it under the same UID."""

    fingerprint: bytes | None
    revision: int = 0
    copy_of: int | None = None
    reuses_uid: bool = False
    corrects: int | None = None


@dataclass(frozen=True)
class Outcome:
    state: JobState
    reason: str | None = None
    lineage: Lineage | None = None
    verdict: str | None = None
    analysis: dict[str, Any] | None = None
    objects: dict[str, Any] | None = None
    parcels: Sequence[Parcel] = ()


def add(
    database: Database,
    job: Job,
    forwards: Sequence[Parcel],
    is_stored: Callable[[str], bool],
    *,
    adopted: bool = False,
) -> Job:
    """Record a file. If it is a retry, the job returned is the earlier one, with its own file."""
    with database.write() as tx:
        same_uid = select(Job).where(Job.sop_instance_uid == job.sop_instance_uid)
        if adopted:
            # Later files may have come since this one, so any job with its bytes will do.
            same_uid = same_uid.where(Job.digest == job.digest)
        last = tx.scalar(same_uid.order_by(Job.id.desc()).limit(1))
        if last and last.digest == job.digest and not last.pruned:
            if not is_stored(last.file):
                _replace_file(tx, last, job.file)
            return last
        job.received_at = job.received_at or tx.now
        tx.add(job)
        tx.flush()
        tx.note(
            job, f"{'adopted from the spool, sent by' if adopted else 'received from'} {job.sender}"
        )
        deliveries.attach(tx, job, forwards)
        return job


def _replace_file(tx: Transaction, job: Job, file: str) -> None:
    tx.note(job, "received again, in place of its missing file")
    for delivery in job.deliveries:
        if delivery.file == job.file:
            delivery.file = file
    job.file = file
    if job.state in (JobState.FAILED, JobState.RUNNING):
        requeue(job)


def claim(database: Database) -> Job | None:
    """Lease the most urgent job. Only its `token` can finish it, until another claims it."""
    with database.write() as tx:
        for lapsed in tx.scalars(_LAPSED, {"now": tx.now}).all():
            tx.note(lapsed, "its lease ran out")
            requeue(lapsed)
        job = tx.scalar(_NEXT)
        if job:
            job.state, job.token = JobState.RUNNING, secrets.token_hex(8)
            job.lease_until = tx.now + LEASE_SECONDS
        return job


def renew(database: Database, tokens: Collection[str]) -> None:
    with database.write() as tx:
        held = update(Job).where(Job.state == JobState.RUNNING, Job.token.in_(tokens))
        tx.execute(held.values(lease_until=tx.now + LEASE_SECONDS))


def release(database: Database, job_id: int, token: str, crash: str | None = None) -> Job | None:
    """Give a claim back, at the cost of an attempt if it ended in a `crash`. None if not held."""
    with database.write() as tx:
        job = _held(tx, job_id, token)
        if job:
            requeue(job)
        if job and crash:
            job.crashes += 1
            tx.note(job, crash)
            if job.crashes >= CRASH_LIMIT:
                job.state, job.reason = JobState.FAILED, f"{crash}, {job.crashes} times"
        return job


def finish(database: Database, job_id: int, token: str, outcome: Outcome) -> bool:
    """Record an outcome, whole or not at all. False if the claim has passed to another."""
    with database.write() as tx:
        job = _held(tx, job_id, token)
        if job is None:
            # A commit that seemed to fail may have gone through.
            recorded = select(Result.id).where(Result.job_id == job_id, Result.token == token)
            return tx.scalar(recorded) is not None
        job.state, job.reason = outcome.state, outcome.reason
        job.token = job.lease_until = None
        tx.note(job, f"{job.state}: {job.reason}" if job.reason else job.state)
        if lineage := outcome.lineage:
            _record_lineage(tx, job, lineage)
        if outcome.analysis:
            made = {"analysis": outcome.analysis, "objects": outcome.objects, "made_at": tx.now}
            tx.add(Result(job_id=job.id, token=token, replay=job.replay, **made))
            job.replay += 1
            job.verdict = outcome.verdict
            if job.send and outcome.objects:
                job.unrouted = not outcome.parcels
            deliveries.attach(tx, job, outcome.parcels)
        return True


def requeue(job: Job) -> None:
    job.state, job.reason = JobState.QUEUED, None
    job.token = job.lease_until = None


def _held(tx: Transaction, job_id: int, token: str) -> Job | None:
    return tx.scalar(select(Job).where(Job.id == job_id, Job.token == token).with_for_update())


def _record_lineage(tx: Transaction, job: Job, lineage: Lineage) -> None:
    job.fingerprint, job.revision = lineage.fingerprint, lineage.revision
    job.copy_of, job.reuses_uid = lineage.copy_of, lineage.reuses_uid
    if lineage.corrects is not None:
        tx.note(job, f"corrects job {lineage.corrects}")
        same_uid = select(Job).where(Job.sop_instance_uid == job.sop_instance_uid)
        for old in tx.scalars(same_uid.with_for_update()).all():
            if lineage.corrects in (old.id, old.copy_of):
                old.corrected_by = job.id
                tx.note(old, f"corrected by job {job.id}")
                for delivery in old.deliveries:
                    deliveries.recall(delivery, job.id)
                    # A pruned job shows again, so that its objects can be found and withdrawn.
                    old.pruned &= not delivery.withdraw
