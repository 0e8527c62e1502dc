"""Totals by camera, photographer and month, which outlast the jobs that they count.

A job that changes is marked `tally_due`, and is counted later with others, so workers never wait
for each other at a total. It records what it has added, so a replay takes that back first.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import bindparam, func, insert, literal_column, select, update

from fundus_db.database import Database, Transaction
from fundus_db.tables import Job, JobState, Tally

SHARES = "unclear", "badly_positioned", "skipped", "disputed", "retaken", "corrected"
COUNTS = "photographs", *SHARES
"""In the order of the bits of `Job.tally_marks`, which are stored: add new ones last."""
_GROUP = "camera", "month", "operator", "sender"
_BATCH = 500
_JOBS = select(
    *(Job.id, Job.study_instance_uid, Job.camera, Job.sender, Job.operator, Job.study_date),
    *(Job.received_at, Job.state, Job.verdict, Job.view, Job.side, Job.disputed, Job.clear),
    *(Job.positioned, Job.copy_of, Job.corrected_by, Job.tally_id, Job.tally_marks),
)
_DUE = _JOBS.where(Job.tally_due.is_(literal_column("TRUE"))).order_by(Job.id)
_CHANGE = update(Job).where(Job.id == bindparam("job"))


def count_due(database: Database) -> bool:
    """Count the next few hundred jobs that have changed. Returns whether more may remain."""
    with database.read() as tx:
        if not tx.run(_DUE.limit(1)).first():
            return False
    with database.write() as tx:
        tx.lock("tallies")
        due = tx.run(_DUE.limit(_BATCH).with_for_update(skip_locked=True, key_share=True)).all()
        # Whether a photograph was retaken depends on the later ones of its study.
        uids = {job.study_instance_uid for job in due} - {""}
        beside = tx.run(_JOBS.where(Job.study_instance_uid.in_(uids))).all()
        _recount(tx, sorted({job.id: job for job in (*beside, *due)}.values()))
        tx.run(update(Job).where(Job.id.in_([job.id for job in due])), tally_due=False)
        return len(due) == _BATCH


def _recount(tx: Transaction, jobs: Sequence[Any]) -> None:
    """Bring the tallies into line with these jobs, which are whole studies in order of id."""
    retaken, changes = set(_retaken(jobs)), []
    ids: dict[tuple[str, ...], int] = {}
    steps = defaultdict[int, Counter[str]](Counter)
    for job in jobs:
        marks, tally = _marks(job, job.id in retaken), None
        if marks:
            group = job.camera, _month(job), job.operator, job.sender
            tally = ids[group] = ids.get(group) or _tally_id(tx, group)
        if (tally, marks) != (job.tally_id, job.tally_marks):
            changes.append({"job": job.id, "tally_id": tally, "tally_marks": marks})
            if job.tally_id:
                steps[job.tally_id].subtract(_names(job.tally_marks))
            if tally:
                steps[tally].update(_names(marks))
    tx.run_many(_CHANGE, changes)
    for changed, step in steps.items():
        sums = {name: getattr(Tally, name) + step[name] for name in COUNTS}
        tx.run(update(Tally).where(Tally.id == changed).values(sums))


def _marks(job: Any, retaken: bool) -> int:
    """A photograph counts once: a copy is nothing, and one that was corrected is only that."""
    if job.copy_of or not (job.verdict or job.state in (JobState.SKIPPED, JobState.FAILED)):
        return 0
    if job.corrected_by:
        return 1 << COUNTS.index("corrected")
    holds = {
        "photographs": True,
        "unclear": _is_unclear(job),
        "badly_positioned": job.positioned is False,
        "skipped": job.verdict in (None, "skipped"),
        "disputed": job.disputed,
        "retaken": retaken,
    }
    return sum(1 << bit for bit, name in enumerate(COUNTS) if holds.get(name))


def _names(marks: int) -> list[str]:
    return [name for bit, name in enumerate(COUNTS) if marks >> bit & 1]


def _is_unclear(job: Any) -> bool:
    return bool(job.verdict == "ungradable" if job.clear is None else not job.clear)


def _retaken(jobs: Sequence[Any]) -> Iterator[int]:
    """Those that would not do, and that another of their field, or else of their eye, follows."""
    later = defaultdict[tuple[str, str], set[str | None]](set)
    for job in reversed(jobs):
        is_photograph = job.verdict in ("ok", "ungradable")
        if is_photograph and job.study_instance_uid and not (job.copy_of or job.corrected_by):
            seen = later[job.study_instance_uid, job.camera]
            aimed_at = job.side if job.positioned is False else job.view or job.side
            if (_is_unclear(job) or job.positioned is False) and aimed_at in seen:
                yield job.id
            seen.update((job.view, job.side, None))


def _month(job: Any) -> str:
    if job.study_date:
        return f"{job.study_date[:4]}-{job.study_date[4:6]}"
    return f"{datetime.fromtimestamp(job.received_at).astimezone():%Y-%m}"


def _tally_id(tx: Transaction, group: tuple[str, ...]) -> int:
    key = dict(zip(_GROUP, group, strict=True))
    found = tx.run(select(Tally.id).filter_by(**key)).scalar()
    add = insert(Tally).values(key | dict.fromkeys(COUNTS, 0)).returning(Tally.id)
    return int(found or tx.run(add).scalar_one())


def totals(
    database: Database, *by: str, cameras: Collection[str] = (), senders: Collection[str] = ()
) -> list[dict[str, Any]]:
    """Give the `COUNTS` for each value of the columns `by`, in their order. No job is read."""
    keys = [getattr(Tally, name) for name in by]
    query = select(*keys, *(func.sum(getattr(Tally, name)).label(name) for name in COUNTS))
    for column, values in ((Tally.camera, cameras), (Tally.sender, senders)):
        query = query.where(column.in_(values)) if values else query
    query = query.where(Tally.photographs + Tally.corrected > 0).group_by(*keys).order_by(*keys)
    with database.read() as tx:
        rows = tx.run(query).mappings()
        return [dict(row) | {name: int(row[name]) for name in COUNTS} for row in rows]


def recent_cameras(database: Database, most: int) -> list[tuple[str, str]]:
    """The sender and name of each camera that has given a result, those in use lately first."""
    query = select(Tally.sender, Tally.camera).where(Tally.photographs > Tally.skipped)
    query = query.group_by(Tally.sender, Tally.camera)
    with database.read() as tx:
        latest = query.order_by(func.max(Tally.month).desc(), Tally.camera).limit(most)
        return [(sender, camera) for sender, camera in tx.run(latest)]
