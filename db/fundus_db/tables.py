"""The tables. Times are seconds since 1970 by the database's clock."""

from enum import StrEnum
from typing import Any, ClassVar

from sqlalchemy import JSON, BigInteger, Double, ForeignKey, Index, Integer, Text
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

LIVE, REPLAY = 0, 10
"""Priorities. The lowest goes first."""


class JobState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    SKIPPED = "skipped"
    FAILED = "failed"


class DeliveryState(StrEnum):
    PENDING = "pending"
    SENT = "sent"
    COMMITTED = "committed"
    REFUSED = "refused"
    CANCELLED = "cancelled"
    HELD = "held"


ACCEPTED = DeliveryState.SENT, DeliveryState.COMMITTED


class Concern(StrEnum):
    """Why a person should look at a photograph, though nothing is stuck."""

    RETAKE = "retake"
    DISPUTED = "disputed"
    CORRECTED = "corrected"


class Table(DeclarativeBase):
    type_annotation_map: ClassVar = {
        int: BigInteger().with_variant(Integer, "sqlite"),
        float: Double,
        # Ranges of file names and of patients' names rely on the order of bytes.
        str: Text().with_variant(Text(collation="C"), "postgresql"),
        dict[str, Any]: JSON,
    }


class Installation(Table):
    __tablename__ = "installation"

    name: Mapped[str] = mapped_column(primary_key=True)
    """Random, and part of every UID that this installation makes."""


class Job(Table):
    """One received file. A pruned job keeps only what a later copy or correction needs."""

    __tablename__ = "jobs"
    __table_args__ = (
        Index("jobs_to_claim", "state", "priority", "id"),
        Index("jobs_by_uid", "sop_instance_uid", "id"),
        Index("jobs_by_study", "study_instance_uid"),
        Index("jobs_by_file", "file", unique=True),
        Index("jobs_by_time", "pruned", "received_at", "id"),
        Index("jobs_by_state", "state", "pruned", "received_at", "id"),
        Index("jobs_by_sender", "sender", "pruned", "received_at", "id"),
        Index("jobs_by_sender_state", "sender", "state", "pruned", "received_at", "id"),
        Index("jobs_by_verdict", "verdict", "pruned", "received_at", "id"),
        Index("jobs_by_concern", "concern", "pruned", "received_at", "id"),
        Index("jobs_by_patient", "patient_id"),
        Index("jobs_by_name", "name_key"),
        Index("jobs_unrouted", "unrouted", "pruned", "received_at", "id"),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    file: Mapped[str]
    digest: Mapped[str]
    size: Mapped[int]
    received_at: Mapped[float]
    sender: Mapped[str]
    sop_instance_uid: Mapped[str]
    study_instance_uid: Mapped[str]
    patient_id: Mapped[str] = mapped_column(default="")
    patient_name: Mapped[str] = mapped_column(default="")
    name_key: Mapped[str] = mapped_column(default="")
    """The name as it is searched for."""
    identity: Mapped[str]
    """A digest of patient, study and side."""

    state: Mapped[str] = mapped_column(default=JobState.QUEUED)
    reason: Mapped[str | None]
    verdict: Mapped[str | None]
    """The latest result's status."""
    view: Mapped[str | None]
    """The eye and field that the latest result shows, such as `R macula`."""
    concern: Mapped[str | None]
    """Cleared once a person has seen to it."""
    unrouted: Mapped[bool] = mapped_column(default=False)
    pruned: Mapped[bool] = mapped_column(default=False)

    priority: Mapped[int] = mapped_column(default=LIVE)
    token: Mapped[str | None]
    lease_until: Mapped[float | None]
    crashes: Mapped[int] = mapped_column(default=0)

    replay: Mapped[int] = mapped_column(default=0)
    """Counts the results that the job has had."""
    method: Mapped[str | None]
    """With `model` and `send`, what a replay asked for. None is as the settings say."""
    model: Mapped[str | None]
    send: Mapped[bool] = mapped_column(default=True)

    fingerprint: Mapped[bytes | None]
    revision: Mapped[int] = mapped_column(default=0)
    """Counts the corrections and other pictures that came before it under its UID."""
    copy_of: Mapped[int | None]
    reuses_uid: Mapped[bool] = mapped_column(default=False)
    corrected_by: Mapped[int | None]

    results: Mapped[list["Result"]] = relationship(
        order_by="Result.id", cascade="all, delete-orphan", back_populates="job"
    )
    deliveries: Mapped[list["Delivery"]] = relationship(
        order_by="Delivery.id", cascade="all, delete-orphan", back_populates="job"
    )
    events: Mapped[list["Event"]] = relationship(order_by="Event.id", cascade="all, delete-orphan")


class Result(Table):
    __tablename__ = "results"
    # Exports resume from an id, so none may be used twice.
    __table_args__ = (Index("results_by_job", "job_id"), {"sqlite_autoincrement": True})

    id: Mapped[int] = mapped_column(primary_key=True)
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"))
    token: Mapped[str]
    replay: Mapped[int]
    made_at: Mapped[float]
    analysis: Mapped[dict[str, Any]]
    objects: Mapped[dict[str, Any]]
    """For each kind of object: its `file`, `sop_class_uid`, `sop_instance_uid` and `series_uid`."""

    job: Mapped[Job] = relationship(back_populates="results")


class Delivery(Table):
    __tablename__ = "deliveries"
    __table_args__ = (
        Index("deliveries_by_job", "job_id"),
        Index("deliveries_to_claim", "state", "destination", "priority", "due_at"),
        Index("deliveries_by_state", "state", "received_at", "job_id"),
        Index("deliveries_to_withdraw", "withdraw", "received_at", "job_id"),
        Index("deliveries_by_commitment", "commitment"),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"))
    received_at: Mapped[float] = mapped_column(default=0)
    """The job's, repeated here so that jobs are listed by delivery state from one index."""
    destination: Mapped[str]
    kind: Mapped[str]
    file: Mapped[str]
    sop_instance_uid: Mapped[str]

    state: Mapped[str] = mapped_column(default=DeliveryState.PENDING)
    reason: Mapped[str | None]
    priority: Mapped[int] = mapped_column(default=LIVE)
    due_at: Mapped[float] = mapped_column(default=0)
    """When it may next be claimed: the end of its back-off, of its sender's lease, or of the
    wait for its commitment."""
    token: Mapped[str | None]
    attempts: Mapped[int] = mapped_column(default=0)
    offered: Mapped[bool] = mapped_column(default=False)
    """Whether the destination may have it. One can store an object and never say so."""
    withdraw: Mapped[bool] = mapped_column(default=False)
    commitment: Mapped[str | None]
    """The transaction under which the destination is still to commit to keeping it."""

    job: Mapped[Job] = relationship(back_populates="deliveries")


class Event(Table):
    """One line of a job's history."""

    __tablename__ = "events"
    __table_args__ = (Index("events_by_job", "job_id"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"))
    at: Mapped[float]
    text: Mapped[str]


class User(Table):
    __tablename__ = "users"

    name: Mapped[str] = mapped_column(primary_key=True)
    password_hash: Mapped[str]


class Login(Table):
    __tablename__ = "logins"

    digest: Mapped[str] = mapped_column(primary_key=True)
    """Of the browser's secret, which is itself never stored."""
    user_name: Mapped[str] = mapped_column(ForeignKey("users.name"))
    until: Mapped[float]
