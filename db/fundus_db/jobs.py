"""A job's way from the queue to a final state."""

import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import Integer, bindparam, case, exists, insert, literal_column, select, update
from sqlalchemy.orm import aliased

from fundus_db import deliveries, duplicates
from fundus_db.database import LEASE_SECONDS, Database
from fundus_db.deliveries import NewDelivery
from fundus_db.duplicates import Comparison
from fundus_db.engines import NOW
from fundus_db.states import constant
from fundus_db.tables import ORIGINAL, Concern, Damage, Delivery, Job, JobState, Result

CRASH_LIMIT = 3
"""A job fails once it has cost so many workers."""


class Claim(NamedTuple):
    """What a worker needs to know of the job that it holds."""

    id: int
    token: str
    file: str
    digest: str
    sender: str
    camera: str
    sop_instance_uid: str
    identity: str
    demographics: str | None
    received_at: float
    priority: int
    crashes: int
    replay: int
    method: str | None
    model: str | None
    send: bool
    fingerprint: bytes | None
    pixel_digest: str | None
    revision: int
    copy_of: int | None
    reuses_uid: bool


_earlier = aliased(Job)
# As a parameter, this would have PostgreSQL plan every claim afresh.
_ONE = literal_column("1", Integer)
_QUEUED, _RUNNING = constant(JobState.QUEUED), constant(JobState.RUNNING)
# Files with one UID are judged in the order that they came, since each is compared with the last.
_WAITS_ITS_TURN = (
    select(_earlier.id)
    .where(_earlier.sop_instance_uid == Job.sop_instance_uid, _earlier.id < Job.id)
    .where(_earlier.state.in_([_QUEUED, _RUNNING]), _earlier.fingerprint.is_(None))
    .exists()
)
_NEXT = (
    select(Job.id)
    .where(Job.state == _QUEUED, ~_WAITS_ITS_TURN)
    .order_by(Job.priority, Job.id)
    .limit(_ONE)
    .with_for_update(skip_locked=True, key_share=True)
    .correlate(None)
)
_CLAIM = (
    update(Job)
    .where(Job.id == _NEXT.scalar_subquery())
    .values(state=JobState.RUNNING, lease_until=NOW + LEASE_SECONDS)
    .returning(*(Job.__table__.c[name] for name in Claim._fields))
)
# A lease that ends further off than any is given for dates from before the clock was set back.
_OUT_OF_LEASE = (
    select(Job.id)
    .where(Job.state == _RUNNING, ~Job.lease_until.between(NOW, NOW + 2 * LEASE_SECONDS))
    .correlate(None)
)
_LAPSED = _OUT_OF_LEASE.with_for_update(skip_locked=True, key_share=True)
_CLAIM_UNLESS_LAPSED = _CLAIM.where(~_OUT_OF_LEASE.exists())
_FINISH = (
    update(Job)
    .where(Job.id == bindparam("job"), Job.token == bindparam("claim"))
    .values(token=None, lease_until=None, tally_due=True)
    .returning(Job.id, Job.replay, Job.priority, Job.received_at, Job.corrected_by)
    .returning(Job.sop_instance_uid, Job.identity, Job.demographics, Job.recovered)
)
_WAS_ROUTED = exists().where(Delivery.job_id == bindparam("job"), Delivery.kind != ORIGINAL)
_FINISH_WITH_RESULT = _FINISH.values(
    replay=Job.replay + 1,
    # A trial leaves that as it was, unless it is the only result and so nothing has been sent.
    unrouted=case(
        (Job.corrected_by.is_not(None), False),
        (Job.send | ~_WAS_ROUTED, bindparam("unsent")),
        else_=Job.unrouted,
    ),
    # A replay that says the same does not call back the person who has seen to it.
    concern=case(
        (Job.corrected_by.is_not(None), Job.concern),
        (
            (Job.verdict == bindparam("new_verdict"))
            & Job.view.is_not_distinct_from(bindparam("new_view")),
            Job.concern,
        ),
        else_=bindparam("new_concern"),
    ),
    verdict=bindparam("new_verdict"),
    view=bindparam("new_view"),
)
_RECORD = insert(Result).values(made_at=NOW).inline()
_CLEAR_RETAKE = (
    update(Job)
    .where(Job.id == bindparam("job"), Job.concern == constant(Concern.RETAKE))
    .values(concern=None)
)


class Grade(NamedTuple):
    """What a result says of whether its photograph will do. Each is a column of its job."""

    covers: str | None = None
    side: str | None = None
    disputed: bool = False
    clear: bool | None = None
    positioned: bool | None = None
    advice: str | None = None


@dataclass(frozen=True)
class Outcome:
    """What a worker made of a job."""

    state: JobState
    reason: str | None = None
    comparison: Comparison | None = None
    verdict: str | None = None
    analysis: dict[str, Any] | None = None
    objects: dict[str, Any] | None = None
    deliveries: Sequence[NewDelivery] = ()
    view: str | None = None
    concern: Concern | None = None
    grade: Grade = field(default_factory=Grade)
    retake_of: Sequence[int] = ()
    """Earlier jobs of its study that need be taken again no more."""
    damaged: bool = False
    """Whether the job's file is missing, or no longer has its digest."""
    blank: bool = False
    """Whether the picture shows so little that another eye could give the same pixels."""
    belies_header: bool = False
    """Whether it was skipped for its pixels, though its header says that it is of an eye."""


def claim(database: Database) -> Claim | None:
    """Lease the most urgent job. Only its `token` can finish it, until another claims it."""
    token = secrets.token_hex(8)
    with database.write() as tx:
        if row := tx.run(_CLAIM_UNLESS_LAPSED, token=token).first():
            return Claim(*row)
        for lapsed in tx.run(_LAPSED).scalars().all():
            tx.note(lapsed, "its lease ran out")
            requeue(tx.rows.get_one(Job, lapsed))
            tx.rows.flush()
        row = tx.run(_CLAIM, token=token).first()
        return Claim(*row) if row else None


def renew(database: Database, tokens: Collection[str]) -> None:
    """Extend the leases of the jobs that these tokens hold."""
    with database.write() as tx:
        held = update(Job).where(Job.state == JobState.RUNNING, Job.token.in_(tokens))
        tx.run(held.values(lease_until=NOW + LEASE_SECONDS))


def release(database: Database, job_id: int, token: str, crash: str | None = None) -> Job | None:
    """Give a claim back, at the cost of an attempt if it ended in a `crash`. None if not held."""
    with database.write() as tx:
        job = tx.locked_job(job_id)
        if job.token != token:
            return None
        requeue(job)
        if crash:
            job.crashes += 1
            tx.note(job.id, crash)
            if job.crashes >= CRASH_LIMIT:
                job.state, job.reason = JobState.FAILED, f"{crash}, {job.crashes} times"
                job.tally_due = True
        return job


def finish(database: Database, job_id: int, token: str, outcome: Outcome) -> bool:
    """Record an outcome, whole or not at all. False if the claim has passed to another."""
    change, found = _FINISH, outcome.comparison
    values: dict[str, Any] = {"state": outcome.state, "reason": outcome.reason}
    if found:
        values |= {key: value for key, value in vars(found).items() if key != "corrects"}
    if outcome.damaged:
        values["damage"] = Damage.FOUND
    if outcome.analysis:
        change = _FINISH_WITH_RESULT
        has_route = any(new.kind != ORIGINAL for new in outcome.deliveries)
        values |= {"new_verdict": outcome.verdict, "new_view": outcome.view}
        values |= outcome.grade._asdict()
        values |= {
            "new_concern": outcome.concern,
            "unsent": bool(outcome.objects) and not has_route,
        }
    with database.write() as tx:
        job = tx.run(change, job=job_id, claim=token, **values).first()
        if job is None:
            # A commit that seemed to fail may have gone through.
            recorded = select(Result.id).where(Result.job_id == job_id, Result.token == token)
            return tx.run(recorded).first() is not None
        tx.note(job_id, f"{outcome.state}: {outcome.reason}" if outcome.reason else outcome.state)
        if found and found.corrects is not None:
            duplicates.correct(tx, job_id, found.corrects)
        if outcome.analysis:
            made = {"analysis": outcome.analysis, "objects": outcome.objects}
            tx.run(_RECORD, **made, job_id=job_id, token=token, replay=job.replay - 1)
        is_new_picture = outcome.objects and job.replay == 1 and not outcome.blank
        if is_new_picture and found and found.pixel_digest and not found.copy_of:
            duplicates.compare_pixels(tx, job, found.pixel_digest)
        for earlier in outcome.retake_of:
            if tx.run(_CLEAR_RETAKE, job=earlier).rowcount:
                tx.note(earlier, f"retaken as job {job_id}")
        deliveries.attach(tx, job, outcome.deliveries)
        return True


def requeue(job: Job) -> None:
    """Put a locked job back in the queue, ending any claim on it."""
    job.state, job.reason = JobState.QUEUED, None
    job.token = job.lease_until = None
