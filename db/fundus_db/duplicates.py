"""Jobs that share a UID or their pixels: copies, corrections, and other pictures."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sqlalchemy import bindparam, select, update
from sqlalchemy.orm import selectinload

from fundus_db import deliveries
from fundus_db.database import Database, Transaction
from fundus_db.tables import ORIGINAL, Concern, Delivery, Job

_OTHERS = (
    select(Job)
    .where(Job.sop_instance_uid == bindparam("uid"), Job.id != bindparam("job"))
    .order_by(Job.id.desc())
    .limit(100)
    .options(selectinload(Job.deliveries))
)
_SAME_PIXELS = (
    select(Job.id, Job.identity, Job.demographics)
    .where(Job.pixel_digest == bindparam("pixels"), Job.sop_instance_uid != bindparam("uid"))
    .where(Job.corrected_by.is_(None))
    .order_by(Job.id.desc())
    .limit(1)
)
_ASK = update(Job).where(Job.id == bindparam("job"))


@dataclass(frozen=True)
class Comparison:
    """How a file stands to those that came before it under the same UID."""

    fingerprint: bytes | None
    revision: int = 0
    copy_of: int | None = None
    reuses_uid: bool = False
    corrects: int | None = None
    pixel_digest: str | None = None


def filed_alike(one: Any, other: Any) -> bool:
    """Whether two jobs have the same patient, study and side, as far as each is known."""
    demographics = {one.demographics, other.demographics} - {None}
    return bool(one.identity == other.identity) and len(demographics) < 2


def others_with_uid(database: Database, uid: str, job_id: int) -> list[Job]:
    """The other jobs with a job's UID, the newest first, each with its deliveries."""
    with database.read() as tx:
        return list(tx.rows.scalars(_OTHERS, {"uid": uid, "job": job_id}))


def forwarded_to(
    database: Database, job: Any, ids: Collection[int], pixel_digest: str | None
) -> set[str]:
    """The destinations that have a job's original: from these jobs, or under another UID."""
    alike = select(Job.id, Job.identity, Job.demographics).where(Job.corrected_by.is_(None))
    alike = alike.where(Job.pixel_digest == (pixel_digest or "")).order_by(Job.id.desc()).limit(100)
    with database.read() as tx:
        same = [*ids, *(other.id for other in tx.run(alike) if filed_alike(job, other))]
        originals = Delivery.job_id.in_(same), Delivery.kind == ORIGINAL
        return set(tx.rows.scalars(select(Delivery.destination).where(*originals)))


def with_misfiled(database: Database, jobs: Collection[Job]) -> set[int]:
    """The ids of these jobs, and of the corrected ones that showed their photographs."""
    ids = {job.id for job in jobs}
    with database.read() as tx:
        for job in (job for job in jobs if not job.corrected_by):
            alike = Job.sop_instance_uid == job.sop_instance_uid
            if job.pixel_digest:
                alike |= Job.pixel_digest == job.pixel_digest
            wrong = select(Job.id, Job.corrected_by).where(alike, Job.corrected_by.is_not(None))
            for old, correction in tx.run(wrong.order_by(Job.id.desc())):
                ids |= {old} if correction in ids else set()
    return ids


def compare_pixels(tx: Transaction, job: Any, pixel_digest: str) -> None:
    """Ask for a person if these pixels are known under another UID and patient, study or side."""
    tx.lock(pixel_digest)
    other = tx.run(_SAME_PIXELS, pixels=pixel_digest, uid=job.sop_instance_uid).first()
    if other and not filed_alike(job, other):
        old, new = sorted((job.id, other.id))
        tx.run(_ASK, job=new, same_pixels_as=old)
        for one, another in ((old, new), (new, old)):
            tx.note(one, f"job {another} has its pixels, under another patient, study or side")


def correct(tx: Transaction, correction: int, wrong: int) -> None:
    """Replace a job and its copies: cancel what waits, and list what has gone for withdrawal."""
    tx.note(correction, f"corrects job {wrong}")
    first = tx.rows.get_one(Job, wrong)
    same_uid = select(Job.id).where(Job.sop_instance_uid == first.sop_instance_uid)
    wrong = first.copy_of or wrong
    with_copies = same_uid.where((Job.id == wrong) | (Job.copy_of == wrong))
    tx.rows.expunge(first)
    olds = [*map(tx.locked_job, tx.run(with_copies.order_by(Job.id)).scalars().all())]
    # Deleting by a UID that a right photograph has would delete that one too.
    right = same_uid.where(Job.id > olds[-1].id, Job.corrected_by.is_(None))
    uid_is_in_use = tx.run(right).first() is not None
    for old in olds:
        old.corrected_by, old.unrouted, old.tally_due = correction, False, True
        old.concern = Concern.CORRECTED if uid_is_in_use and not old.copy_of else None
        tx.note(old.id, f"corrected by job {correction}")
        for delivery in old.deliveries:
            deliveries.recall(delivery, correction)
            # A pruned job shows again, so that its objects can be found and withdrawn.
            old.pruned &= not delivery.withdraw
            delivery.withdraw &= not (delivery.kind == ORIGINAL and uid_is_in_use)
