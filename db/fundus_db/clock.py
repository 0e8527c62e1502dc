"""How old a job is, when the clock cannot be trusted."""

from sqlalchemy import func, select

from fundus_db.database import Database
from fundus_db.tables import ClockJump, Installation, Job

LONGEST_STEP = 4 * 86400
"""A longer gap between two readings is not believed. A machine may be off for a long weekend."""
_SLACK = 3600


def read_clock(database: Database) -> None:
    """Record any jump among the readings since the last call: each job's arrival, and now."""
    with database.write() as tx:
        tx.disable_idle_timeout()
        state = tx.rows.scalars(select(Installation).with_for_update()).one()
        newest = tx.run(select(func.max(Job.id))).scalar() or 0
        if state.clock_read_at is not None:
            job, time = state.clock_read_after or 0, state.clock_read_at
            since = select(Job.id, Job.received_at).where(Job.id > job, Job.id <= newest)
            for next_job, next_time in [*tx.run(since.order_by(Job.id)), (newest, tx.now)]:
                if not -_SLACK <= next_time - time <= LONGEST_STEP:
                    tx.rows.add(ClockJump(after_job=job, seconds=next_time - time))
                job, time = next_job, next_time
        state.clock_read_at, state.clock_read_after = tx.now, newest


def age(database: Database, job: Job) -> float:
    """Seconds from a job's arrival to the last `read_clock`, less the jumps in between."""
    jumps = select(func.sum(ClockJump.seconds)).where(ClockJump.after_job >= job.id)
    with database.read() as tx:
        read_at = tx.run(select(Installation.clock_read_at)).scalar() or 0
        return float(read_at - job.received_at - max(0, tx.run(jumps).scalar() or 0))
