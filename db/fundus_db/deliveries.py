"""An object's way to one destination."""

import secrets
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import bindparam, exists, insert, select, update

from fundus_db.database import LEASE_SECONDS, Database, Transaction
from fundus_db.engines import NOW
from fundus_db.tables import ACCEPTED, LIVE, REPLAY, Delivery, DeliveryState, Job

LONGEST_WAIT = 300.0
AWAITS_COMMITMENT = Delivery.commitment > ""
_PENDING = Delivery.state == DeliveryState.PENDING
_ATTACH = insert(Delivery).values(due_at=NOW).inline()
_WAITING = (
    select(Delivery.id)
    .where(
        _PENDING, Delivery.destination == bindparam("name"), Delivery.priority == bindparam("rank")
    )
    .correlate(None)
)
# A time further off than any wait dates from before the clock was set back.
_DUE = Delivery.due_at <= NOW, Delivery.due_at > NOW + (LONGEST_WAIT + LEASE_SECONDS)
_CLAIMS = [
    update(Delivery)
    .where(Delivery.id.in_(select(batch.c.id)))
    .values(due_at=NOW + LEASE_SECONDS)
    .returning(*Delivery.__table__.c)
    for batch in (
        _WAITING.where(due)
        .order_by(Delivery.due_at, Delivery.id)
        .limit(bindparam("most"))
        .with_for_update(skip_locked=True)
        .subquery()
        for due in _DUE
    )
]
_ANY = select(exists().where(_PENDING, Delivery.destination == bindparam("name")))
_SENDERS = select(Job.id, Job.sender).where(Job.id.in_(bindparam("jobs", expanding=True)))
_HELD = update(Delivery).where(
    Delivery.id == bindparam("one"), Delivery.token == bindparam("lease")
)
_TRIED = _HELD.values(
    token=None, attempts=Delivery.attempts + 1, due_at=NOW + bindparam("wait")
).returning(Delivery.id)
_OFFER = _HELD.values(offered=True).returning(Delivery.id)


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
    tx: Transaction, job: Any, parcels: Sequence[Parcel], priority: int | None = None
) -> None:
    """`job` is a `Job`, or a row with its id, priority, time and correction."""
    rows = [
        {
            "job_id": job.id,
            "received_at": job.received_at,
            "destination": parcel.destination,
            "kind": parcel.kind,
            "file": parcel.file,
            "sop_instance_uid": parcel.sop_instance_uid,
            "state": DeliveryState.HELD if parcel.hold else DeliveryState.PENDING,
            "reason": parcel.hold,
            "priority": job.priority if priority is None else priority,
        }
        | (_cancelled(job.corrected_by) if job.corrected_by else {})
        for parcel in parcels
    ]
    tx.each(_ATTACH, rows)


def recall(delivery: Delivery, correction: int) -> None:
    """Stop what was filed under the wrong patient, study or side, and flag what has gone."""
    delivery.withdraw = bool(delivery.offered) and delivery.state != DeliveryState.REFUSED
    delivery.token = delivery.commitment = None
    if delivery.state not in ACCEPTED:
        delivery.state, delivery.reason = _cancelled(correction).values()


def _cancelled(correction: int) -> dict[str, str]:
    return {"state": DeliveryState.CANCELLED, "reason": f"corrected by job {correction}"}


def make_pending(tx: Transaction, delivery: Delivery) -> None:
    delivery.state, delivery.attempts, delivery.due_at = DeliveryState.PENDING, 0, tx.now
    delivery.reason = delivery.token = delivery.commitment = None


def claim(database: Database, destination: str, limit: int) -> list[Delivery]:
    """Lease what is due, the least tried first. Each comes with the `sender` of its `job`."""
    with database.write() as tx:
        if not tx.first(_ANY, name=destination)[0]:
            return []
        values = {"name": destination, "most": limit, "token": secrets.token_hex(8)}
        for rank in (LIVE, REPLAY):
            for lease in _CLAIMS:
                if rows := tx.run(lease, rank=rank, **values).mappings().all():
                    senders = dict(tx.run(_SENDERS, jobs=[row["job_id"] for row in rows]).all())
                    batch = (
                        Delivery(**row, job=Job(sender=senders[row["job_id"]])) for row in rows
                    )
                    return sorted(batch, key=lambda delivery: (delivery.attempts, delivery.id))
        return []


def renew(database: Database, batch: Collection[Delivery]) -> None:
    with database.write() as tx:
        tx.connection.execute(_HELD.values(due_at=NOW + LEASE_SECONDS), [*map(_lease, batch)])


def offer(database: Database, delivery: Delivery) -> bool:
    """Note that it is about to leave. False if it was cancelled or has passed to another."""
    with database.write() as tx:
        return bool(tx.first(_OFFER, **_lease(delivery)))


def settle(
    database: Database,
    delivery: Delivery,
    state: DeliveryState,
    reason: str | None = None,
    commitment: tuple[str, float] | None = None,
) -> None:
    """`commitment` is the transaction that will ask for one, and how long it may take."""
    transaction, wait = commitment or (None, 0.0)
    with database.write() as tx:
        change = {"state": state, "reason": reason, "commitment": transaction, "wait": wait}
        if tx.first(_TRIED, **_lease(delivery), **change):
            _note(tx, delivery, f"{state}: {reason}" if reason else state)


def postpone(
    database: Database, batch: Collection[Delivery], reason: str, cap: float = LONGEST_WAIT
) -> None:
    """Try again later. Each waits twice as long as it last did, up to `cap` seconds."""
    with database.write() as tx:
        for delivery in batch:
            held = tx.first(
                _TRIED, **_lease(delivery), reason=reason, wait=_back_off(delivery, cap)
            )
            if held and reason != delivery.reason:
                _note(tx, delivery, f"waits: {reason}")


def give_back(database: Database, batch: Collection[Delivery]) -> None:
    """End the lease on those that were not tried."""
    with database.write() as tx:
        tx.connection.execute(_HELD.values(token=None, due_at=NOW), [*map(_lease, batch)])


def record_commitment(
    database: Database, transaction: str, verdicts: Mapping[str, str | None]
) -> list[Delivery]:
    """By SOP Instance UID: None if it is kept, or else why not. That one is then sent again."""
    asked = select(Delivery).where(AWAITS_COMMITMENT, Delivery.commitment == transaction)
    with database.write() as tx:
        found = tx.rows.scalars(asked.order_by(Delivery.id).with_for_update()).all()
        answered = [delivery for delivery in found if delivery.sop_instance_uid in verdicts]
        for delivery in answered:
            _end_commitment(tx, delivery, verdicts[delivery.sop_instance_uid])
        return answered


def expire_commitments(database: Database, destination: str, seconds: float) -> list[Delivery]:
    """Send again what was not committed in the `seconds` that it had."""
    late = select(Delivery).where(
        AWAITS_COMMITMENT,
        # The empty string keeps SQLite on the index of commitments.
        Delivery.destination.concat("") == destination,
        ~Delivery.due_at.between(NOW, NOW + (seconds + LEASE_SECONDS)),
    )
    with database.write() as tx:
        found = list(tx.rows.scalars(late.limit(500).with_for_update(skip_locked=True)))
        for delivery in found:
            _end_commitment(tx, delivery, "its storage commitment never came")
        return found


def _end_commitment(tx: Transaction, delivery: Delivery, failure: str | None) -> None:
    delivery.state = DeliveryState.PENDING if failure else DeliveryState.COMMITTED
    delivery.reason, delivery.commitment = failure, None
    delivery.due_at = tx.now + _back_off(delivery, LONGEST_WAIT)
    _note(tx, delivery, f"waits: {failure}" if failure else delivery.state)


def hold_strays(database: Database, destinations: Collection[str]) -> None:
    """Hand to a person what waits for a destination that is no longer set up."""
    held = {"state": DeliveryState.HELD, "token": None, "commitment": None}
    with database.write() as tx:
        for waits in (_PENDING, AWAITS_COMMITMENT):
            strays = update(Delivery).where(waits, Delivery.destination.not_in(destinations))
            tx.run(strays, **held, reason="its destination is no longer in the settings")


def _lease(delivery: Delivery) -> dict[str, Any]:
    return {"one": delivery.id, "lease": delivery.token}


def _back_off(delivery: Delivery, cap: float) -> float:
    return float(min(2 ** min(delivery.attempts, 16), cap))


def _note(tx: Transaction, delivery: Delivery, what: str) -> None:
    tx.note(delivery.job_id, f"{delivery.kind} for {delivery.destination} {what}")
