"""Finding and counting jobs, in a time that does not grow with their number."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice, product
from typing import Any

from sqlalchemy import ColumnElement, Select, false, func, or_, select, text, tuple_
from sqlalchemy.orm import aliased, joinedload, selectinload

from fundus_db.database import Database
from fundus_db.states import Rule, rules_for
from fundus_db.tables import ACCEPTED, LIVE, Delivery, DeliveryState, Job, JobState, Result

_PAGE = 200
_Keys = Select[float, int]


@dataclass(frozen=True)
class Selection:
    """Which jobs are meant. A job must meet every part that is given, and any one value of it."""

    ids: tuple[int, ...] = ()
    studies: tuple[str, ...] = ()
    senders: tuple[str, ...] = ()
    states: tuple[str, ...] = ()
    since: float | None = None
    before: float | None = None
    patients: tuple[str, ...] = ()
    cameras: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return self != Selection()


def _conditions(selection: Selection, job: Any = Job) -> list[ColumnElement[bool]]:
    """A selection in SQL, on the table of jobs or on an alias of it."""
    lists = (
        (job.id, selection.ids),
        (job.study_instance_uid, selection.studies),
        (job.patient_id, selection.patients),
        (job.sender, selection.senders),
        (job.camera, selection.cameras),
    )
    conditions = [column.in_(values) for column, values in lists if values]
    if selection.states:
        conditions.append(or_(*(_meets(rule, job) for rule in rules_for(*selection.states))))
    return [job.pruned == false(), *conditions, *_in_period(selection, job.received_at)]


def _meets(rule: Rule, job: Any) -> ColumnElement[bool]:
    if rule.table is Job:
        return rule.sql(job)
    own = Delivery.job_id == job.id, Delivery.received_at == job.received_at
    return select(Delivery.id).where(*own, rule.sql()).exists()


def _in_period(selection: Selection, time: Any) -> Iterator[ColumnElement[bool]]:
    if selection.since is not None:
        yield time >= selection.since
    if selection.before is not None:
        yield time < selection.before


def find(
    database: Database, selection: Selection, limit: int | None = None, after: Job | None = None
) -> Iterator[Job]:
    """Give the chosen jobs, the newest first, each with its deliveries.

    No transaction stays open between pages.
    """
    below, left = (after.received_at, after.id) if after else None, limit
    while left is None or left > 0:
        size = min(left or _PAGE, _PAGE)
        # Given two upper bounds, SQLite may start every page from the higher.
        runs = _runs(replace(selection, before=None) if below else selection)
        with database.read() as tx:
            each = [tx.run(_newest(run, below, size)).all() for run in runs]
            keys = [key for key, _ in islice(groupby(heapq.merge(*each, reverse=True)), size)]
            page = select(Job).where(Job.id.in_([key[1] for key in keys]))
            found = {
                job.id: job for job in tx.rows.scalars(page.options(selectinload(Job.deliveries)))
            }
        yield from (found[key[1]] for key in keys)
        if len(keys) < size:
            return
        below, left = (keys[-1][0], keys[-1][1]), None if left is None else left - size


def _runs(selection: Selection) -> Iterator[_Keys]:
    """Split a selection into queries for time and id, of which none has to sort many rows."""
    narrow = Selection(selection.ids, selection.studies, patients=selection.patients)
    if narrow:
        # The few jobs with these keys are found first, and the rest is asked of them alone.
        _, *keys = _conditions(narrow)
        few = aliased(Job, select(Job).where(*keys).cte().prefix_with("MATERIALIZED"))
        yield select(few.received_at, few.id).where(*_conditions(selection, few))
        return
    # Each sender or camera, with each state, is one stretch of an index.
    senders: list[tuple[str, ...]] = [(sender,) for sender in selection.senders] or [()]
    cameras: list[tuple[str, ...]] = [(camera,) for camera in selection.cameras] or [()]
    rules: list[Rule | None] = [*rules_for(*selection.states)] or [None]
    for sender, camera, rule in product(senders, cameras, rules):
        conditions = _conditions(replace(selection, senders=sender, cameras=camera, states=()))
        # Nearly every job has a delivery that was accepted, so there a sender's index is better.
        if rule and rule.table is Delivery and not ((sender or camera) and rule.state in ACCEPTED):
            of_job = select(Job.id).where(Job.id == Delivery.job_id, *conditions).exists()
            period = _in_period(selection, Delivery.received_at)
            keyed = select(Delivery.received_at, Delivery.job_id).distinct()
            yield keyed.where(rule.sql(), of_job, *period)
        else:
            conditions += [_meets(rule, Job)] if rule else []
            yield select(Job.received_at, Job.id).where(*conditions)


def _newest(run: _Keys, below: tuple[float, int] | None, size: int) -> _Keys:
    time, job_id = run.selected_columns
    page = run.where(tuple_(time, job_id) < below) if below else run
    return page.order_by(time.desc(), job_id.desc()).limit(size)


def whole_job(database: Database, key: int | str) -> Job | None:
    """Load a job with its results, deliveries and events: by id, or the latest with a UID."""
    query = select(Job).where((Job.id if isinstance(key, int) else Job.sop_instance_uid) == key)
    parts = map(selectinload, (Job.results, Job.deliveries, Job.events))
    with database.read() as tx:
        return tx.rows.scalar(query.order_by(Job.id.desc()).limit(1).options(*parts))


def results_of(database: Database, job_id: int) -> list[Result]:
    """A job's results, the oldest first."""
    with database.read() as tx:
        return list(
            tx.rows.scalars(select(Result).where(Result.job_id == job_id).order_by(Result.id))
        )


def results_after(
    database: Database, result_id: int, made_at: float, selection: Selection | None = None
) -> Iterator[Result]:
    """Give the chosen jobs' results that were made after the given one, in order.

    Each comes with its job and that job's deliveries.
    """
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
    job = aliased(Job)
    chosen = select(job.id).where(
        job.id == Result.job_id, *_conditions(selection or Selection(), job)
    )
    query = select(Result).where(Result.id <= last, chosen.exists())
    query = query.options(joinedload(Result.job).selectinload(Job.deliveries))
    while True:
        with database.read() as tx:
            later = query.where(Result.id > result_id).order_by(Result.id).limit(_PAGE)
            page = tx.rows.scalars(later).all()
        if not page:
            return
        yield from page
        result_id = page[-1].id


def count_jobs(
    database: Database, state: str, priority: int | None = None, most: int | None = None
) -> int:
    """Count the jobs that have a state of their own, such as `failed`, up to `most`."""
    among = Job.pruned == false() if priority is None else Job.priority == priority
    return sum(_count(database, most, rule.sql(), among) for rule in rules_for(state))


def next_in_line(database: Database) -> int | None:
    """The live job that has waited longest for a worker."""
    waiting = Job.state == JobState.QUEUED, Job.priority == LIVE
    with database.read() as tx:
        return tx.run(select(Job.id).where(*waiting).order_by(Job.id).limit(1)).scalar()


def count_pending(database: Database, destination: str, most: int) -> int:
    """Count what waits for a destination, up to `most`."""
    pending = Delivery.state == DeliveryState.PENDING
    return _count(database, most, pending, Delivery.destination == destination)


def _count(database: Database, most: int | None, *tests: ColumnElement[bool]) -> int:
    rows = select(text("1")).where(*tests).limit(most).subquery()
    with database.read() as tx:
        return int(tx.run(select(func.count()).select_from(rows)).scalar_one())


def count_deliveries(database: Database, state: str) -> dict[str, int]:
    """Count the deliveries in a state, by destination."""
    (rule,) = rules_for(state)
    query = select(Delivery.destination, func.count()).where(rule.sql())
    with database.read() as tx:
        return dict(tx.run(query.group_by(Delivery.destination)).all())


def last_received(database: Database, name: str, *, of_camera: bool = False) -> float | None:
    """When a sender's newest file came, or a camera's."""
    source = Job.camera if of_camera else Job.sender
    query = select(func.max(Job.received_at)).where(source == name)
    with database.read() as tx:
        times = (tx.rows.scalar(query.where(Job.pruned == pruned)) for pruned in (False, True))
        return max(filter(None, times), default=None)


def routed_uids(database: Database, job_id: int) -> set[str]:
    """The UIDs of a job's objects that have gone or are still to go to some destination."""
    query = select(Delivery.sop_instance_uid).where(Delivery.job_id == job_id)
    with database.read() as tx:
        return set(tx.rows.scalars(query.where(Delivery.state != DeliveryState.CANCELLED)))
