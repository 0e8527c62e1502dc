"""A job's way from its arrival to a final state."""

import secrets
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Integer, Text, bindparam, case, func, insert, literal_column, select, update
from sqlalchemy.orm import aliased

from fundus_db import deliveries
from fundus_db.database import LEASE_SECONDS, Database, Transaction
from fundus_db.deliveries import Parcel
from fundus_db.engines import NOW
from fundus_db.studies import name_key
from fundus_db.tables import LIVE, Concern, Job, JobState, Result

CRASH_LIMIT = 3


class NewJob(NamedTuple):
    file: str
    digest: str
    size: int
    sender: str
    sop_instance_uid: str
    study_instance_uid: str
    identity: str
    patient_id: str = ""
    patient_name: str = ""
    priority: int = LIVE


class Added(NamedTuple):
    id: int
    file: str


class Claim(NamedTuple):
    """What a worker needs to know of the job that it holds."""

    id: int
    token: str
    file: str
    digest: str
    sender: str
    sop_instance_uid: str
    identity: str
    priority: int
    crashes: int
    replay: int
    method: str | None
    model: str | None
    send: bool
    fingerprint: bytes | None
    revision: int
    copy_of: int | None
    reuses_uid: bool


_earlier = aliased(Job)
# As parameters, these would have PostgreSQL plan every claim afresh.
_ONE = literal_column("1", Integer)
_QUEUED = literal_column(f"'{JobState.QUEUED}'", Text)
_RUNNING = literal_column(f"'{JobState.RUNNING}'", Text)
# Files with one UID are judged in the order that they came, since each is compared with the last.
_WAITS_ITS_TURN = (
    select(_earlier.id)
    .where(_earlier.sop_instance_uid == Job.sop_instance_uid, _earlier.id < Job.id)
    # The empty string keeps SQLite on the UID's index, off the one that spans the backlog.
    .where(_earlier.state.concat("").in_([_QUEUED, _RUNNING]))
    .where(_earlier.fingerprint.is_(None))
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
_SAME_UID = select(Job.id).where(Job.sop_instance_uid == bindparam("uid"))
_LAST = _SAME_UID.add_columns(Job.digest).order_by(Job.id.desc()).limit(_ONE)
_LAST_ALIKE = _LAST.where(Job.digest == bindparam("bytes"))
_ADD = (
    insert(Job)
    .values(received_at=func.coalesce(bindparam("at"), NOW))
    .returning(Job.id, Job.received_at, Job.priority, Job.corrected_by)
)
_FINISH = (
    update(Job)
    .where(Job.id == bindparam("job"), Job.token == bindparam("claim"))
    .values(token=None, lease_until=None)
    .returning(Job.id, Job.replay, Job.priority, Job.received_at, Job.corrected_by)
)
_FINISH_WITH_RESULT = _FINISH.values(
    replay=Job.replay + 1,
    unrouted=case((Job.send, bindparam("nowhere")), else_=Job.unrouted),
    # A replay that says the same does not call back the person who has seen to it.
    concern=case(
        (Job.corrected_by.is_not(None), Job.concern),
        (
            (Job.verdict == bindparam("status"))
            & Job.view.is_not_distinct_from(bindparam("shown")),
            Job.concern,
        ),
        else_=bindparam("worry"),
    ),
    verdict=bindparam("status"),
    view=bindparam("shown"),
)
_RECORD = insert(Result).values(made_at=NOW).inline()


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
    view: str | None = None
    concern: Concern | None = None


def add(
    database: Database,
    job: NewJob,
    forwards: Sequence[Parcel],
    is_stored: Callable[[str], bool],
    adopted_from: float | None = None,
) -> Added:
    """Record a file. If it is a retry, the job returned is the earlier one, with its own file.

    `adopted_from` is when a file came that was found in the spool without a job.
    """
    adopted = adopted_from is not None
    with database.write() as tx:
        tx.exclude(job.sop_instance_uid)
        # Later files may have come since an adopted one, so any job with its bytes will do.
        last = tx.first(
            _LAST_ALIKE if adopted else _LAST, uid=job.sop_instance_uid, bytes=job.digest
        )
        if last and last.digest == job.digest and not (same := tx.locked_job(last.id)).pruned:
            if not is_stored(same.file):
                _replace_file(tx, same, job.file)
            return Added(same.id, same.file)
        made = tx.first(_ADD, **job._asdict(), at=adopted_from, name_key=name_key(job.patient_name))
        tx.note(
            made.id,
            f"{'adopted from the spool, sent by' if adopted else 'received from'} {job.sender}",
        )
        deliveries.attach(tx, made, forwards)
        return Added(made.id, job.file)


def _replace_file(tx: Transaction, job: Job, file: str) -> None:
    tx.note(job.id, "received again, in place of its missing file")
    for delivery in job.deliveries:
        if delivery.file == job.file:
            delivery.file = file
    job.file = file
    if job.state in (JobState.FAILED, JobState.RUNNING):
        requeue(job)


def claim(database: Database) -> Claim | None:
    """Lease the most urgent job. Only its `token` can finish it, until another claims it."""
    token = secrets.token_hex(8)
    with database.write() as tx:
        if row := tx.first(_CLAIM_UNLESS_LAPSED, token=token):
            return Claim(*row)
        for lapsed in tx.run(_LAPSED).scalars().all():
            tx.note(lapsed, "its lease ran out")
            requeue(tx.rows.get_one(Job, lapsed))
            tx.rows.flush()
        row = tx.first(_CLAIM, token=token)
        return Claim(*row) if row else None


def renew(database: Database, tokens: Collection[str]) -> None:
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
        return job


def finish(database: Database, job_id: int, token: str, outcome: Outcome) -> bool:
    """Record an outcome, whole or not at all. False if the claim has passed to another."""
    change, lineage = _FINISH, outcome.lineage
    values: dict[str, Any] = {"state": outcome.state, "reason": outcome.reason}
    if lineage:
        values |= {key: value for key, value in vars(lineage).items() if key != "corrects"}
    if outcome.analysis:
        change = _FINISH_WITH_RESULT
        values |= {"status": outcome.verdict, "shown": outcome.view, "worry": outcome.concern}
        values["nowhere"] = bool(outcome.objects and not outcome.parcels)
    with database.write() as tx:
        job = tx.first(change, job=job_id, claim=token, **values)
        if job is None:
            # A commit that seemed to fail may have gone through.
            recorded = select(Result.id).where(Result.job_id == job_id, Result.token == token)
            return tx.run(recorded).first() is not None
        tx.note(job_id, f"{outcome.state}: {outcome.reason}" if outcome.reason else outcome.state)
        if lineage and lineage.corrects is not None:
            _correct(tx, job_id, lineage.corrects)
        if outcome.analysis:
            made = {"analysis": outcome.analysis, "objects": outcome.objects}
            tx.each(_RECORD, [made | {"job_id": job_id, "token": token, "replay": job.replay - 1}])
            deliveries.attach(tx, job, outcome.parcels)
        return True


def requeue(job: Job) -> None:
    job.state, job.reason = JobState.QUEUED, None
    job.token = job.lease_until = None


def _correct(tx: Transaction, correction: int, wrong: int) -> None:
    tx.note(correction, f"corrects job {wrong}")
    uid = tx.run(select(Job.sop_instance_uid).where(Job.id == correction)).scalar_one()
    with_copies = _SAME_UID.where((Job.id == wrong) | (Job.copy_of == wrong))
    for old in map(tx.locked_job, tx.run(with_copies, uid=uid).scalars().all()):
        old.corrected_by, old.concern = correction, None if old.copy_of else Concern.CORRECTED
        tx.note(old.id, f"corrected by job {correction}")
        for delivery in old.deliveries:
            deliveries.recall(delivery, correction)
            # A pruned job shows again, so that its objects can be found and withdrawn.
            old.pruned &= not delivery.withdraw
