"""Recording a received file as a job, or knowing it as one that came before."""

from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from sqlalchemy import bindparam, func, insert, select

from fundus_db import deliveries, jobs
from fundus_db.cameras import Provenance
from fundus_db.database import Database, Transaction
from fundus_db.deliveries import NewDelivery
from fundus_db.duplicates import filed_alike
from fundus_db.engines import NOW
from fundus_db.studies import name_key
from fundus_db.tables import LIVE, DeliveryState, Job, JobState

_SAME_UID = (
    select(Job.id, Job.file, Job.digest, Job.sender, Job.received_at, Job.files_deleted)
    .add_columns(Job.identity, Job.demographics)
    .where(Job.sop_instance_uid == bindparam("uid"))
    .order_by(Job.id.desc())
    .limit(100)
)
_FROM_ANOTHER = (
    select(Job.id)
    .where(Job.study_instance_uid == bindparam("study"), Job.sender != bindparam("name"))
    .limit(1)
)
_ADD = (
    insert(Job)
    .values(received_at=func.coalesce(bindparam("at"), NOW))
    .returning(Job.id, Job.received_at, Job.priority, Job.corrected_by, Job.recovered)
)


class NewJob(NamedTuple):
    """What is known of a file when it arrives."""

    file: str
    digest: str
    size: int
    sender: str
    sop_instance_uid: str
    study_instance_uid: str
    identity: str
    demographics: str | None = None
    patient_id: str = ""
    patient_name: str = ""
    priority: int = LIVE
    provenance: Provenance = Provenance()


class Added(NamedTuple):
    """The job that a file belongs to, and that job's file."""

    id: int
    file: str


def add(
    database: Database,
    job: NewJob,
    forwards: Sequence[NewDelivery],
    mend: Callable[[str], bool],
    adopted_from: float | None = None,
) -> Added:
    """Record a file. If it is a retry, the job returned is the earlier one, with its own file.

    `mend` is given each stored file that should have the same bytes. It replaces one that does
    not, and says whether it did. `adopted_from` is when a file came that was found in the spool
    without a job.
    """
    with database.write() as tx:
        tx.lock(job.sop_instance_uid)
        others = tx.run(_SAME_UID, uid=job.sop_instance_uid).all()
        if own := next((other for other in others if other.file == job.file), None):
            return Added(own.id, own.file)  # Another node has adopted it.
        for other in others:
            if other.digest == job.digest and not other.files_deleted:
                _receive_again(tx, other.id, mend)
        later = [o for o in others if adopted_from is not None and o.received_at > adopted_from]
        earlier = [other for other in others if other not in later]
        if same := _first_try(job, earlier) or _first_try(job, reversed(later)):
            return Added(same.id, same.file)
        # One that is found after later files were judged must not pass for their correction.
        values = {
            "at": adopted_from,
            "reuses_uid": bool(later),
            "recovered": adopted_from is not None,
            "fetched": job.priority != LIVE,
            "name_key": name_key(job.patient_name),
        }
        columns = job._asdict()
        columns |= columns.pop("provenance")._asdict()
        made = tx.run(_ADD, **columns, **values).one()
        how = "received from" if adopted_from is None else "adopted from the spool, sent by"
        tx.note(made.id, f"{how} {job.sender}")
        # What may have come back from a destination waits until a worker has compared it.
        if forwards and not others and not _study_came_from_another(tx, job):
            deliveries.attach(tx, made, forwards)
        return Added(made.id, job.file)


def _first_try(job: NewJob, nearest_first: Iterable[Any]) -> Any:
    """The job with this sender and these bytes, unless a correction lies between the two."""
    for other in takewhile(lambda other: filed_alike(other, job), nearest_first):
        if (other.digest, other.sender) == (job.digest, job.sender) and not other.files_deleted:
            return other
    return None


def _study_came_from_another(tx: Transaction, job: NewJob) -> bool:
    study = job.study_instance_uid
    return bool(study and tx.run(_FROM_ANOTHER, study=study, name=job.sender).first())


def _receive_again(tx: Transaction, job_id: int, mend: Callable[[str], bool]) -> None:
    """Mend the job's file if need be, and start again whatever had stopped."""
    job = tx.locked_job(job_id)
    if job.files_deleted:
        return
    if mended := mend(job.file):
        tx.note(job.id, "received again, in place of its missing or damaged file")
    if mended or job.damage:
        job.damage = None
        for delivery in job.deliveries:
            held = (delivery.state, delivery.reason) == (DeliveryState.HELD, deliveries.DAMAGED)
            if held and delivery.file == job.file:
                deliveries.make_pending(tx, delivery)
    if job.state == JobState.FAILED or (mended and job.state == JobState.RUNNING):
        jobs.requeue(job)
        job.crashes = 0
        tx.note(job.id, "queued again, since it was sent again")
