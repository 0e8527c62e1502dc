"""Which jobs may be deleted, and deleting them. fundusd may hold a photograph's only copy."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import delete, select

from fundus_db.database import Database, DatabaseError, Transaction
from fundus_db.states import STATES, states_of
from fundus_db.tables import (
    ACCEPTED,
    ORIGINAL,
    Concern,
    Delivery,
    DeliveryState,
    Job,
    JobState,
    Trash,
)

ONLY_COPY = "only copy"
"""The obstacle to pruning a photograph that no archive is known to have."""
ALL_BUT_WITHDRAWALS = frozenset(STATES) - {"withdraw"}
"""The states that do not keep a patient from being erased."""


@dataclass(frozen=True)
class Terms:
    """What the settings and the person allow to be pruned."""

    archives: Collection[str] = ()
    """Senders that keep what they send."""
    committing: Collection[str] = ()
    """Destinations that are asked for storage commitment."""
    named: Collection[str] = ()
    """States that are no obstacle."""
    discard_originals: bool = False


def obstacles(database: Database, job: Job, terms: Terms) -> set[str]:
    """What keeps a job from being pruned: some of its states, and perhaps `ONLY_COPY`."""
    with database.read() as tx:
        return _obstacles(tx, job, terms)


def _obstacles(tx: Transaction, job: Job, terms: Terms) -> set[str]:
    harmless = {"ungradable", *Concern, *ACCEPTED}
    if job.deliveries or job.unrouted:
        harmless |= {JobState.DONE, JobState.SKIPPED}
    if job.same_pixels_as:
        harmless.remove(Concern.CORRECTED)
    found = states_of(job) - harmless - (set(terms.named) - {JobState.RUNNING})
    may_go = terms.discard_originals or job.files_deleted or _is_archived(tx, job, terms)
    return found if may_go else found | {ONLY_COPY}


def _is_archived(tx: Transaction, job: Job, terms: Terms) -> bool:
    if job.sender in terms.archives:
        return True
    stored_at = {
        d.destination
        for d in job.deliveries
        if d.kind == ORIGINAL and d.state in ACCEPTED and not d.commitment
        if d.state == DeliveryState.COMMITTED or d.destination not in terms.committing
    }
    if not stored_at or job.corrected_by:
        return False
    # Of two files under one UID an archive keeps either, and answers "stored" to both.
    same_uid = select(Job.id).where(Job.sop_instance_uid == job.sop_instance_uid)
    if tx.run(same_uid.where(Job.reuses_uid)).first():
        return False
    others = Delivery.job_id.in_(same_uid.where(Job.digest != job.digest))
    may_arrive = Delivery.offered | (Delivery.state != DeliveryState.CANCELLED)
    rivals = select(Delivery.destination).where(others, Delivery.kind == ORIGINAL, may_arrive)
    return bool(stored_at - set(tx.run(rivals).scalars()))


def prune(database: Database, job_id: int, terms: Terms, by: str) -> list[str]:
    """Forget a job's patient, results and history. Returns its files, which are now trash."""
    with database.write() as tx:
        job = tx.locked_job(job_id)
        if job.pruned or _obstacles(tx, job, terms):
            return []
        files = forget(job)
        for file in files:
            tx.rows.merge(Trash(file=file))
        tx.rows.flush()
        tx.note(job.id, f"pruned by {by}")
        return files


def forget(job: Job) -> list[str]:
    """Strip a job down to what a later copy or correction needs. Returns its files."""
    files = [job.file, *(o["file"] for r in job.results for o in r.objects.values())]
    job.pruned = job.files_deleted = True
    job.concern = job.damage = job.same_pixels_as = job.token = None
    job.patient_id = job.patient_name = job.name_key = job.accession_number = ""
    job.study_date, job.advice = job.study_date[:6], None
    job.results, job.events = [], []
    # What a destination may have stays known, in case a correction comes.
    job.deliveries = [d for d in job.deliveries if d.offered and d.state != DeliveryState.REFUSED]
    for delivery in job.deliveries:
        delivery.withdraw, delivery.token, delivery.commitment = False, None, None
        if delivery.state not in ACCEPTED:
            delivery.state = DeliveryState.CANCELLED
    if job.state in (JobState.QUEUED, JobState.RUNNING):
        job.state, job.reason = JobState.SKIPPED, "pruned"
    return files


def trash(database: Database, limit: int) -> list[str]:
    """Some of the files that were pruned, and are not yet known to be deleted."""
    with database.read() as tx:
        return list(tx.rows.scalars(select(Trash.file).limit(limit)))


def take_out_of_trash(database: Database, files: Collection[str]) -> None:
    """Record that these files are deleted."""
    with database.write() as tx:
        tx.run(delete(Trash).where(Trash.file.in_(files)))


def overwrite_deleted(database: Database, *, compact: bool) -> None:
    """Clear deleted text out of SQLite's log, and with `compact` out of its pages' unused parts.

    SQLite zeroes what is deleted, but not the copies that it left when it moved rows about. To
    compact, it writes the whole file afresh, and other writers wait.
    """
    if not database.shared:
        if compact:
            database.run_outside_transaction("VACUUM")
        if database.run_outside_transaction("PRAGMA wal_checkpoint(TRUNCATE)"):
            raise DatabaseError(f"{database.name}: a long read is under way")
