"""Finding and counting jobs, in a time that does not grow with their number."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice, product

from sqlalchemy import ColumnElement, Integer, bindparam, cast, func, select, text, tuple_
from sqlalchemy.orm import joinedload, selectinload

from fundus_db.database import Database, Transaction
from fundus_db.deliveries import AWAITS_COMMITMENT
from fundus_db.jobs import Claim
from fundus_db.tables import ACCEPTED, Concern, Delivery, DeliveryState, Job, JobState, Result

_PAGE = 200
_OF_JOB: dict[str, ColumnElement[bool]] = {
    **{state.value: Job.state == state for state in JobState},
    **{concern.value: Job.concern == concern for concern in Concern},
    "ungradable": Job.verdict == "ungradable",
    "unrouted": Job.unrouted == True,  # noqa: E712
}
_OF_DELIVERY: dict[str, ColumnElement[bool]] = {
    **{state.value: Delivery.state == state for state in DeliveryState},
    "withdraw": Delivery.withdraw == True,  # noqa: E712
    "uncommitted": AWAITS_COMMITMENT,
}
STATES = (*_OF_JOB, *_OF_DELIVERY)
"""What a selection may name. A job has a delivery's state if any of its deliveries does."""
_KEPT = Job.pruned == False  # noqa: E712

_LAST_SEEN = (
    select(Job.__table__)
    .where(Job.sop_instance_uid == bindparam("uid"), Job.id != bindparam("job"))
    .where(Job.fingerprint.is_not(None))
    .order_by(Job.id.desc())
    .limit(1)
)


@dataclass(frozen=True)
class Selection:
    """A job must meet every part that is given, and any one value of that part."""

    ids: tuple[int, ...] = ()
    studies: tuple[str, ...] = ()
    senders: tuple[str, ...] = ()
    states: tuple[str, ...] = ()
    since: float | None = None
    before: float | None = None

    def __bool__(self) -> bool:
        return self != Selection()


def states_of(job: Job) -> set[str]:
    """Those of `STATES` that a job has."""
    flags = {
        "ungradable": job.verdict == "ungradable",
        "unrouted": job.unrouted,
        "withdraw": any(delivery.withdraw for delivery in job.deliveries),
        "uncommitted": any(delivery.commitment for delivery in job.deliveries),
        job.concern or "": bool(job.concern),
    }
    return {job.state, *(d.state for d in job.deliveries), *(name for name in flags if flags[name])}


def includes(selection: Selection, job: Job) -> bool:
    """For a job in hand, the test that `find` leaves to the database."""
    parts = (
        (selection.ids, {job.id}),
        (selection.studies, {job.study_instance_uid}),
        (selection.senders, {job.sender}),
        (selection.states, states_of(job)),
    )
    in_time = (selection.since or 0) <= job.received_at < (selection.before or math.inf)
    return in_time and all(not wanted or not has.isdisjoint(wanted) for wanted, has in parts)


def find(
    database: Database, selection: Selection, limit: int | None = None, after: Job | None = None
) -> Iterator[Job]:
    """The newest first, each with its deliveries. No transaction stays open between pages."""
    below, left = (after.received_at, after.id) if after else None, limit
    # Each sender and state is one run of an index; together they would have to be sorted.
    alone = [replace(selection, senders=(sender,)) for sender in selection.senders] or [selection]
    runs = list(product(alone, selection.states or [None]))
    while left is None or left > 0:
        size = min(left or _PAGE, _PAGE)
        with database.read() as tx:
            each = [_keys(tx, part, state, below, size) for part, state in runs]
            keys = [key for key, _ in islice(groupby(heapq.merge(*each, reverse=True)), size)]
            page = select(Job).where(Job.id.in_([key[1] for key in keys]))
            found = {
                job.id: job for job in tx.rows.scalars(page.options(selectinload(Job.deliveries)))
            }
        yield from (found[key[1]] for key in keys)
        if len(keys) < size:
            return
        below, left = keys[-1], None if left is None else left - size


def _keys(
    tx: Transaction,
    selection: Selection,
    state: str | None,
    below: tuple[float, int] | None,
    size: int,
) -> list[tuple[float, int]]:
    few = bool(selection.ids or selection.studies)
    # Nearly every job has a delivery that was accepted, so there a sender's index serves better.
    common = state in ACCEPTED and bool(selection.senders)
    by_delivery = state in _OF_DELIVERY and not (common or few)
    time, job_id = (
        (Delivery.received_at, Delivery.job_id) if by_delivery else (Job.received_at, Job.id)
    )
    # Negating or casting hides a test from SQLite's planner, which would pick its index.
    tests: list[ColumnElement[bool]] = [Job.pruned != True if few else _KEPT]  # noqa: E712
    if state in _OF_JOB:
        tests.append(cast(_OF_JOB[state], Integer) == 1 if few else _OF_JOB[state])
    elif state and not by_delivery:
        tests.append(
            select(Delivery.id)
            .where(Delivery.job_id == Job.id, cast(_OF_DELIVERY[state], Integer) == 1)
            .exists()
        )
    for column, values in (
        (Job.id, selection.ids),
        (Job.study_instance_uid, selection.studies),
        (Job.sender, selection.senders),
    ):
        if values:
            tests.append(column.in_(values))
    query = select(time, job_id).where(*tests)
    if state and by_delivery:
        of_job = select(Job.id).where(Job.id == Delivery.job_id, *tests).exists()
        query = select(time, job_id).where(_OF_DELIVERY[state], of_job).distinct()
    if selection.since is not None:
        query = query.where(time >= selection.since)
    if below:
        query = query.where(tuple_(time, job_id) < below)
    elif selection.before is not None:
        query = query.where(time < selection.before)
    return [(at, key) for at, key in tx.run(query.order_by(time.desc(), job_id.desc()).limit(size))]


def whole_job(database: Database, key: int | str) -> Job | None:
    """By id, or the latest with a SOP Instance UID; with its results, deliveries and events."""
    query = select(Job).where((Job.id if isinstance(key, int) else Job.sop_instance_uid) == key)
    parts = map(selectinload, (Job.results, Job.deliveries, Job.events))
    with database.read() as tx:
        return tx.rows.scalar(query.order_by(Job.id.desc()).limit(1).options(*parts))


def results_of(database: Database, job_id: int) -> list[Result]:
    with database.read() as tx:
        return list(
            tx.rows.scalars(select(Result).where(Result.job_id == job_id).order_by(Result.id))
        )


def results_after(database: Database, result_id: int, made_at: float) -> Iterator[Result]:
    """Those made after the given one, in order, each with its job and that job's deliveries."""
    with database.read() as tx:
        if database.shared:
            # Ids are given out before their commits, so wait until none is in flight.
            tx.run(text("LOCK TABLE results IN SHARE MODE"))
        last = tx.run(select(func.max(Result.id))).scalar() or 0
        at_mark = select(Result.made_at).where(Result.id <= result_id).order_by(Result.id.desc())
        if (tx.rows.scalar(at_mark.limit(1)) or 0) > made_at:
            # A restored backup has given out the same ids again.
            result_id = (
                tx.rows.scalar(select(func.min(Result.id)).where(Result.made_at > made_at)) or 1
            ) - 1
    while True:
        with database.read() as tx:
            query = select(Result).where(Result.id > result_id, Result.id <= last)
            query = query.order_by(Result.id).limit(_PAGE)
            page = tx.rows.scalars(
                query.options(joinedload(Result.job).selectinload(Job.deliveries))
            ).all()
        if not page:
            return
        yield from page
        result_id = page[-1].id


def last_with_uid(database: Database, job: Claim) -> Job | None:
    """The latest other job with this job's UID whose picture has been seen."""
    with database.read() as tx:
        row = tx.first(_LAST_SEEN, uid=job.sop_instance_uid, job=job.id)
        return Job(**row._asdict()) if row else None


def files_under(database: Database, folder: str) -> dict[str, bool]:
    """For each job's file in a folder, whether it is pruned."""
    with database.read() as tx:
        inside = (Job.file > f"{folder}/") & (Job.file < f"{folder}0")
        return dict(tx.run(select(Job.file, Job.pruned).where(inside)).all())


def live_tokens(database: Database, first: int, last: int) -> set[str]:
    """Of the jobs in a range of ids: the tokens that made a result, or still may."""
    with database.read() as tx:
        held = select(Job.token).where(Job.id.between(first, last))
        used = select(Result.token).where(Result.job_id.between(first, last))
        return {token for token in tx.rows.scalars(held.union(used)) if token}


def count_jobs(
    database: Database, state: str, priority: int | None = None, most: int | None = None
) -> int:
    """Counting stops at `most`."""
    among = _KEPT if priority is None else Job.priority == priority
    return _count(database, most, _OF_JOB[state], among)


def count_pending(database: Database, destination: str, most: int) -> int:
    return _count(database, most, _OF_DELIVERY["pending"], Delivery.destination == destination)


def _count(database: Database, most: int | None, *tests: ColumnElement[bool]) -> int:
    rows = select(text("1")).where(*tests).limit(most).subquery()
    with database.read() as tx:
        return int(tx.run(select(func.count()).select_from(rows)).scalar_one())


def count_deliveries(database: Database, state: str) -> dict[str, int]:
    """By destination."""
    query = select(Delivery.destination, func.count()).where(_OF_DELIVERY[state])
    with database.read() as tx:
        return dict(tx.run(query.group_by(Delivery.destination)).all())


def last_received(database: Database, sender: str) -> float | None:
    query = select(func.max(Job.received_at)).where(Job.sender == sender)
    with database.read() as tx:
        times = (tx.rows.scalar(query.where(Job.pruned == pruned)) for pruned in (False, True))
        return max(filter(None, times), default=None)


def routed_uids(database: Database, job_id: int) -> set[str]:
    """Of a job's objects, those that have gone or are still to go to some destination."""
    query = select(Delivery.sop_instance_uid).where(Delivery.job_id == job_id)
    with database.read() as tx:
        return set(tx.rows.scalars(query.where(Delivery.state != DeliveryState.CANCELLED)))
