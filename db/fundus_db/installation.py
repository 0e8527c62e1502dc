"""The queue's key, and the upgrade steps that need more than the database."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import bindparam, select, update

from fundus_db.database import Database
from fundus_db.tables import Installation, Job

_CHANGE = update(Job).where(Job.id == bindparam("job"))


def key_check(database: Database) -> str | None:
    """What tells the queue's key from any other. None until it has one."""
    with database.read() as tx:
        return tx.run(select(Installation.key_check)).scalar()


def set_key(database: Database, check: str, keyed: Callable[[str], str]) -> bool:
    """Give the queue its key, and key the plain digests of format 0001. True if it had any."""
    with database.write() as tx:
        tx.disable_idle_timeout()
        state = tx.rows.scalars(select(Installation).with_for_update()).one()
        if state.key_check:
            return False
        state.key_check, last = check, 0
        plain = select(Job.id, Job.identity).where(Job.id <= (state.unfilled_up_to or 0))
        while page := tx.run(plain.where(Job.id > last).order_by(Job.id).limit(5000)).all():
            tx.run_many(_CHANGE, [{"job": job.id, "identity": keyed(job.identity)} for job in page])
            last = page[-1].id
        return bool(last)


def fill_in(database: Database, values_of: Callable[[Job], dict[str, Any]]) -> bool:
    """Give the next few jobs of format 0001, the newest first, the columns that they lack.

    Returns whether more remain.
    """
    with database.read() as tx:
        newest = tx.run(select(Installation.unfilled_up_to)).scalar()
        if not newest:
            return False
        older = select(Job).where(Job.id <= newest).order_by(Job.id.desc())
        page = tx.rows.scalars(older.limit(50)).all()
    found = {job.id: values_of(job) for job in page if not job.files_deleted}
    with database.write() as tx:
        for job_id in filter(found.get, found):
            tx.run(_CHANGE.where(~Job.files_deleted), job=job_id, tally_due=True, **found[job_id])
        tx.run(update(Installation), unfilled_up_to=page[-1].id - 1 if page else 0)
    return True
