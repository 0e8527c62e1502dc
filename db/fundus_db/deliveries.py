"""An object's way to one destination."""

import secrets
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Integer, bindparam, exists, insert, literal_column, select, update

from fundus_db.database import LEASE_SECONDS, Database, Transaction
from fundus_db.engines import NOW
from fundus_db.states import constant
from fundus_db.tables import ACCEPTED, LIVE, REPLAY, Damage, Delivery, DeliveryState, Job

LONGEST_WAIT = 300.0
"""The most seconds between two tries of one delivery."""
DAMAGED = "its file is missing from the spool, or damaged"
NO_DESTINATION = "its destination is no longer in the settings"
NOT_ROUTED = "the settings no longer send it to this destination"
_AWAITS_COMMITMENT = Delivery.commitment.is_not(None)
_PENDING = Delivery.state == constant(DeliveryState.PENDING)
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
class NewDelivery:
    """A file that is to go to a destination."""

    destination: str
    kind: str
    file: str
    sop_instance_uid: str
    hold: str | None = None
    """Why a person must release it first."""
    digest: str = ""


def attach(
    tx: Transaction, job: Any, routed: Sequence[NewDelivery], priority: int | None = None
) -> None:
    """Give a job a delivery for each of these.

    `job` is a `Job`, or a row with its id, priority, time, correction and `recovered`.
    """
    rows = [
        {
            "job_id": job.id,
            "received_at": job.received_at,
            "destination": new.destination,
            "kind": new.kind,
            "file": new.file,
            "digest": new.digest,
            "sop_instance_uid": new.sop_instance_uid,
            "state": DeliveryState.HELD if new.hold else DeliveryState.PENDING,
            "reason": new.hold,
            "offered": job.recovered and not new.hold,
            "priority": job.priority if priority is None else priority,
        }
        | (_cancelled(job.corrected_by) if job.corrected_by else {})
        for new in routed
    ]
    tx.run_many(_ATTACH, rows)


def recall(delivery: Delivery, correction: int) -> None:
    """Stop what was filed under the wrong patient, study or side, and flag what has gone."""
    delivery.withdraw = bool(delivery.offered) and delivery.state != DeliveryState.REFUSED
    delivery.token = delivery.commitment = None
    if delivery.state not in ACCEPTED:
        delivery.state, delivery.reason = _cancelled(correction).values()


def _cancelled(correction: int) -> dict[str, str]:
    return {"state": DeliveryState.CANCELLED, "reason": f"corrected by job {correction}"}


def make_pending(tx: Transaction, delivery: Delivery) -> None:
    """Have a locked delivery sent at once, as if it were new."""
    delivery.state, delivery.attempts, delivery.due_at = DeliveryState.PENDING, 0, tx.now
    delivery.reason = delivery.token = delivery.commitment = None


def claim(database: Database, destination: str, limit: int) -> list[Delivery]:
    """Lease what is due, the least tried first. Each comes with the `sender` of its `job`."""
    with database.write() as tx:
        if not tx.run(_ANY, name=destination).scalar():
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
    """Extend the leases of a batch."""
    with database.write() as tx:
        tx.run_many(_HELD.values(due_at=NOW + LEASE_SECONDS), [*map(_lease, batch)])


def offer(database: Database, delivery: Delivery) -> bool:
    """Record that a delivery is about to leave. False if it is no longer this sender's."""
    with database.write() as tx:
        return bool(tx.run(_OFFER, **_lease(delivery)).first())


def settle(
    database: Database,
    delivery: Delivery,
    state: DeliveryState,
    reason: str | None = None,
    commitment: tuple[str, float] | None = None,
) -> None:
    """Record how a try ended.

    `commitment` is the transaction that will ask for one, and how long it may take.
    """
    transaction, wait = commitment or (None, 0.0)
    with database.write() as tx:
        change = {"state": state, "reason": reason, "commitment": transaction, "wait": wait}
        if reason == DAMAGED:
            # The job first, as everyone locks the two in that order.
            own = Job.id == delivery.job_id, ~Job.files_deleted
            tx.run(update(Job).where(*own), damage=Damage.FOUND)
        if tx.run(_TRIED, **_lease(delivery), **change).first():
            note(tx, delivery, f"{state}: {reason}" if reason else state)


def postpone(
    database: Database, batch: Collection[Delivery], reason: str, cap: float = LONGEST_WAIT
) -> None:
    """Try again later. Each waits twice as long as it last did, up to `cap` seconds."""
    with database.write() as tx:
        for delivery in batch:
            wait = _back_off(delivery, cap)
            held = tx.run(_TRIED, **_lease(delivery), reason=reason, wait=wait).first()
            if held and reason != delivery.reason:
                note(tx, delivery, f"waits: {reason}")


def give_back(database: Database, batch: Collection[Delivery]) -> None:
    """End the leases of deliveries that were not tried."""
    with database.write() as tx:
        tx.run_many(_HELD.values(token=None, due_at=NOW), [*map(_lease, batch)])


def record_commitment(
    database: Database, transaction: str, verdicts: Mapping[str, str | None]
) -> list[Delivery]:
    """Record a commitment's report, and return the deliveries that it answered.

    `verdicts` has, by SOP Instance UID, None for what is kept, and else why it must go again.
    """
    asked = select(Delivery).where(_AWAITS_COMMITMENT, Delivery.commitment == transaction)
    with database.write() as tx:
        found = tx.rows.scalars(asked.order_by(Delivery.id).with_for_update()).all()
        answered = [delivery for delivery in found if delivery.sop_instance_uid in verdicts]
        for delivery in answered:
            _end_commitment(tx, delivery, verdicts[delivery.sop_instance_uid])
        return answered


def expire_commitments(database: Database, destination: str, seconds: float) -> list[Delivery]:
    """Send again what was not committed in the `seconds` that it had."""
    late = select(Delivery).where(
        _AWAITS_COMMITMENT,
        Delivery.destination == destination,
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
    note(tx, delivery, f"waits: {failure}" if failure else delivery.state)


def hold_strays(database: Database, destinations: Collection[str]) -> None:
    """Hand to a person what waits for a destination that is not among these."""
    held = {"state": DeliveryState.HELD, "token": None, "commitment": None}
    for waits in (_PENDING, _AWAITS_COMMITMENT):
        strays = waits, Delivery.destination.not_in(destinations)
        with database.read() as tx:
            found = tx.run(select(exists().where(*strays))).scalar()
        if found:
            with database.write() as tx:
                tx.run(update(Delivery).where(*strays), **held, reason=NO_DESTINATION)


def release_strays(database: Database, destinations: Collection[str]) -> None:
    """Send what was held only because one of these destinations was missing from the settings."""
    held = Delivery.state == DeliveryState.HELD, Delivery.reason == NO_DESTINATION
    back = update(Delivery).where(*held, Delivery.destination.in_(destinations))
    with database.write() as tx:
        tx.run(back.values(due_at=NOW), state=DeliveryState.PENDING, reason=None, attempts=0)


def trouble_at(database: Database, destination: str) -> str | None:
    """Why a destination does not have something that it has been offered, if that is so."""
    tried = Delivery.attempts > literal_column("0", Integer)
    refused = Delivery.state == DeliveryState.REFUSED
    query = select(Delivery.reason).where(Delivery.destination == destination).limit(1)
    with database.read() as tx:
        for stuck in (
            query.where(_PENDING, tried).order_by(Delivery.attempts),
            query.where(refused),
        ):
            if reason := tx.run(stuck).scalar():
                return str(reason)
        sent_again = query.where(_AWAITS_COMMITMENT, Delivery.attempts > 3)
        return "it does not commit to keeping them" if tx.run(sent_again).first() else None


def _lease(delivery: Delivery) -> dict[str, Any]:
    return {"one": delivery.id, "lease": delivery.token}


def _back_off(delivery: Delivery, cap: float) -> float:
    return float(min(2 ** min(delivery.attempts, 16), cap))


def note(tx: Transaction, delivery: Delivery, what: str) -> None:
    """Add a line about a delivery to its job's history."""
    tx.note(delivery.job_id, f"{delivery.kind} for {delivery.destination} {what}")
