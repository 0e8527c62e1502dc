"""An object's way to one destination."""

import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import product

from sqlalchemy import Update, select, update
from sqlalchemy.orm import joinedload

from fundus_db.database import LEASE_SECONDS, Database, Transaction
from fundus_db.tables import LIVE, REPLAY, Delivery, DeliveryState, Job

LONGEST_WAIT = 300.0
_PENDING = Delivery.state == DeliveryState.PENDING


@dataclass(frozen=True)
class Parcel:
    """A file that is to go to a destination."""

    destination: str
    kind: str
    file: str
    sop_instance_uid: str
    hold: str | None = None
    """Why a person must release it first."""


def attach(
    tx: Transaction, job: Job, parcels: Sequence[Parcel], priority: int | None = None
) -> None:
    for parcel in parcels:
        delivery = Delivery(
            job_id=job.id,
            received_at=job.received_at,
            destination=parcel.destination,
            kind=parcel.kind,
            file=parcel.file,
            sop_instance_uid=parcel.sop_instance_uid,
            state=DeliveryState.HELD if parcel.hold else DeliveryState.PENDING,
            reason=parcel.hold,
            priority=job.priority if priority is None else priority,
            due_at=tx.now,
        )
        if job.corrected_by:
            recall(delivery, job.corrected_by)
        tx.add(delivery)


def recall(delivery: Delivery, correction: int) -> None:
    """Stop what was filed under the wrong patient, study or side, and flag what has gone."""
    delivery.withdraw = bool(delivery.offered) and delivery.state != DeliveryState.REFUSED
    if delivery.state != DeliveryState.SENT:
        delivery.state, delivery.reason = DeliveryState.CANCELLED, f"corrected by job {correction}"
        delivery.token = None


def make_pending(tx: Transaction, delivery: Delivery) -> None:
    delivery.state, delivery.reason, delivery.token = DeliveryState.PENDING, None, None
    delivery.attempts, delivery.due_at = 0, tx.now


def claim(database: Database, destination: str, limit: int) -> list[Delivery]:
    """Lease what is due, under one token. Each comes with its `job`."""
    with database.write() as tx:
        token, batch = secrets.token_hex(8), list[Delivery]()
        waiting = select(Delivery).where(_PENDING, Delivery.destination == destination)
        waiting = waiting.options(joinedload(Delivery.job, innerjoin=True))
        # A time further off than any wait dates from before the clock was set back.
        due = Delivery.due_at <= tx.now, Delivery.due_at > tx.now + LONGEST_WAIT + LEASE_SECONDS
        for priority, when in product((LIVE, REPLAY), due):
            query = waiting.where(Delivery.priority == priority, when).order_by(Delivery.due_at)
            if batch := list(tx.scalars(query.limit(limit).with_for_update(skip_locked=True))):
                break
        for delivery in batch:
            delivery.token, delivery.due_at = token, tx.now + LEASE_SECONDS
        return batch


def renew(database: Database, batch: Collection[Delivery]) -> None:
    with database.write() as tx:
        tx.execute(_held(batch).values(due_at=tx.now + LEASE_SECONDS))


def offer(database: Database, delivery: Delivery) -> bool:
    """Note that it is about to leave. False if it was cancelled or has passed to another."""
    with database.write() as tx:
        return tx.scalar(_held([delivery]).values(offered=True).returning(Delivery.id)) is not None


def settle(
    database: Database, delivery: Delivery, state: DeliveryState, reason: str | None = None
) -> None:
    with database.write() as tx:
        change = _held([delivery]).values(state=state, reason=reason, token=None)
        if tx.scalar(change.values(attempts=Delivery.attempts + 1).returning(Delivery.id)):
            outcome = f"{state}: {reason}" if reason else state
            tx.note(delivery.job, f"{delivery.kind} for {delivery.destination} {outcome}")


def postpone(
    database: Database, batch: Collection[Delivery], reason: str, cap: float = LONGEST_WAIT
) -> None:
    """Try again later. Each waits twice as long as it last did, up to `cap` seconds."""
    with database.write() as tx:
        for delivery in batch:
            wait = min(2.0 ** min(delivery.attempts, 16), cap)
            change = _held([delivery]).values(reason=reason, token=None, due_at=tx.now + wait)
            held = tx.scalar(change.values(attempts=Delivery.attempts + 1).returning(Delivery.id))
            if held and reason != delivery.reason:
                tx.note(delivery.job, f"{delivery.kind} for {delivery.destination} waits: {reason}")


def give_back(database: Database, batch: Collection[Delivery]) -> None:
    """End the lease on those that were not tried."""
    with database.write() as tx:
        tx.execute(_held(batch).values(token=None, due_at=tx.now))


def hold_strays(database: Database, destinations: Collection[str]) -> None:
    """Hand to a person what waits for a destination that is no longer set up."""
    with database.write() as tx:
        strays = update(Delivery).where(_PENDING, Delivery.destination.not_in(destinations))
        reason = "its destination is no longer in the settings"
        tx.execute(strays.values(state=DeliveryState.HELD, reason=reason, token=None))


def _held(batch: Collection[Delivery]) -> Update:
    return (
        update(Delivery)
        .where(Delivery.id.in_([delivery.id for delivery in batch]))
        .where(Delivery.token.in_({delivery.token for delivery in batch}))
        .execution_options(synchronize_session=False)
    )
