"""The tables. Times are seconds since 1970 by the database's clock."""

from enum import StrEnum
from typing import Any, ClassVar

from sqlalchemy import JSON, BigInteger, Double, ForeignKey, Index, Integer, Text, text
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

LIVE, REPLAY = 0, 10
"""Priorities. The lowest goes first."""


class JobState(StrEnum):
    """How far a received file has come."""

    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    SKIPPED = "skipped"
    FAILED = "failed"


class DeliveryState(StrEnum):
    """How far one object has come towards one destination."""

    PENDING = "pending"
    SENT = "sent"
    COMMITTED = "committed"
    REFUSED = "refused"
    CANCELLED = "cancelled"
    HELD = "held"


ACCEPTED = DeliveryState.SENT, DeliveryState.COMMITTED
"""The states of a delivery that its destination has taken."""
ORIGINAL = "original"
"""The kind of delivery that carries the received file itself."""


class Concern(StrEnum):
    """Why a person should look at a photograph, though nothing is stuck."""

    RETAKE = "retake"
    DISPUTED = "disputed"
    CORRECTED = "corrected"


class Damage(StrEnum):
    """A stored file of a job is missing, or no longer has its digest."""

    FOUND = "found"
    DISMISSED = "dismissed"


_NEWEST = "pruned", "received_at", "id"


def _partial(name: str, *columns: str, where: str) -> Index:
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where))


class Table(DeclarativeBase):
    """The base of every table."""

    type_annotation_map: ClassVar = {
        int: BigInteger().with_variant(Integer, "sqlite"),
        float: Double,
        # Ranges of file names and of patients' names rely on the order of bytes.
        str: Text().with_variant(Text(collation="C"), "postgresql"),
        dict[str, Any]: JSON,
    }


class Installation(Table):
    """The one row that describes this queue."""

    __tablename__ = "installation"

    name: Mapped[str] = mapped_column(primary_key=True)
    """Random, and part of every UID that this installation makes."""
    key_check: Mapped[str | None]
    """Tells whether a key is the one that the jobs' identities were made with."""
    clock_read_at: Mapped[float | None]
    """With `clock_read_after`, the last reading of the clock and the newest job at that time."""
    clock_read_after: Mapped[int | None]
    unfilled_up_to: Mapped[int | None]
    """The newest job of format 0001 that has yet to get its newer digests and its camera."""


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
        Index("jobs_by_camera", "camera", *_NEWEST),
        Index("jobs_by_camera_state", "camera", "state", *_NEWEST),
        Index("jobs_by_verdict", "verdict", "pruned", "received_at", "id"),
        Index("jobs_by_patient", "patient_id"),
        Index("jobs_by_name", "name_key"),
        _partial(
            "jobs_unseen",
            *("sop_instance_uid", "state", "id"),
            where="state IN ('queued', 'running') AND fingerprint IS NULL",
        ),
        _partial("jobs_by_pixels", "pixel_digest", "id", where="pixel_digest IS NOT NULL"),
        _partial("jobs_by_concern", "concern", *_NEWEST, where="concern IS NOT NULL"),
        _partial("jobs_by_damage", "damage", *_NEWEST, where="damage IS NOT NULL"),
        _partial("jobs_unrouted", *_NEWEST, where="unrouted IS TRUE"),
        _partial("jobs_to_tally", "id", where="tally_due IS TRUE"),
        _partial("jobs_to_confirm", *_NEWEST, where="same_pixels_as IS NOT NULL"),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    file: Mapped[str]
    digest: Mapped[str]
    """Of the file as it was received. Empty if none is known."""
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
    """A keyed digest of Patient ID, issuer, study and side."""
    demographics: Mapped[str | None]
    """A keyed digest of the patient's name and birth date."""

    camera: Mapped[str] = mapped_column(default="")
    """Its sender, station and serial number, as one name."""
    station: Mapped[str] = mapped_column(default="")
    serial_number: Mapped[str] = mapped_column(default="")
    camera_model: Mapped[str] = mapped_column(default="")
    institution: Mapped[str] = mapped_column(default="")
    operator: Mapped[str] = mapped_column(default="")
    study_date: Mapped[str] = mapped_column(default="")
    """As `20270131`, or empty. A pruned job keeps the month alone."""
    accession_number: Mapped[str] = mapped_column(default="")
    fetched: Mapped[bool] = mapped_column(default=False)
    """It came from an archive because `fundusd fetch` asked for it."""

    state: Mapped[str] = mapped_column(default=JobState.QUEUED)
    reason: Mapped[str | None]
    verdict: Mapped[str | None]
    """The latest result's status."""
    view: Mapped[str | None]
    """The eye and field that the latest result shows, such as `R macula`."""
    covers: Mapped[str | None]
    """The fields that it is well positioned for, with commas between."""
    side: Mapped[str | None]
    disputed: Mapped[bool] = mapped_column(default=False)
    clear: Mapped[bool | None]
    """With `positioned`, None if the latest result has no quality."""
    positioned: Mapped[bool | None]
    advice: Mapped[str | None]
    concern: Mapped[str | None]
    """Cleared once a person has seen to it."""
    unrouted: Mapped[bool] = mapped_column(default=False)
    """It has objects, and no destination got any of them."""
    damage: Mapped[str | None]
    pruned: Mapped[bool] = mapped_column(default=False)
    """It is listed no more. A correction undoes this, so that its objects can be withdrawn."""
    files_deleted: Mapped[bool] = mapped_column(default=False)
    """It has been pruned at some time."""
    recovered: Mapped[bool] = mapped_column(default=False)
    """It was adopted, or unfinished in a restored backup, so a destination may have its objects."""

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
    """A thumbnail. It is empty if the pixels were not decoded, and None until a worker looks."""
    pixel_digest: Mapped[str | None]
    same_pixels_as: Mapped[int | None]
    """An earlier job with these pixels under another UID and patient, study or side, until a
    person says whether this one corrects it."""
    revision: Mapped[int] = mapped_column(default=0)
    """Counts the corrections and other pictures that came before it under its UID."""
    copy_of: Mapped[int | None]
    reuses_uid: Mapped[bool] = mapped_column(default=False)
    corrected_by: Mapped[int | None]

    tally_due: Mapped[bool] = mapped_column(default=False)
    """It has changed since it was last counted."""
    tally_id: Mapped[int | None]
    tally_marks: Mapped[int] = mapped_column(default=0)
    """One bit for each count of that tally which includes it."""

    results: Mapped[list["Result"]] = relationship(
        order_by="Result.id", cascade="all, delete-orphan", back_populates="job"
    )
    deliveries: Mapped[list["Delivery"]] = relationship(
        order_by="Delivery.id", cascade="all, delete-orphan", back_populates="job"
    )
    events: Mapped[list["Event"]] = relationship(order_by="Event.id", cascade="all, delete-orphan")


class Result(Table):
    """One analysis of a job, and the objects that were built from it."""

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
    """For each kind of object: its `file`, `sop_class_uid`, `sop_instance_uid`, `series_uid`, and
    since format 0002 its `digest`."""

    job: Mapped[Job] = relationship(back_populates="results")


class Delivery(Table):
    """One object that is to go, or has gone, to one destination."""

    __tablename__ = "deliveries"
    __table_args__ = (
        Index("deliveries_by_job", "job_id"),
        Index("deliveries_to_claim", "state", "destination", "priority", "due_at"),
        Index("deliveries_by_state", "state", "received_at", "job_id"),
        _partial("deliveries_to_withdraw", "received_at", "job_id", where="withdraw IS TRUE"),
        _partial("deliveries_by_commitment", "commitment", where="commitment IS NOT NULL"),
        _partial(
            "deliveries_failing",
            *("state", "destination", "attempts"),
            where="state = 'pending' AND attempts > 0",
        ),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"))
    received_at: Mapped[float] = mapped_column(default=0)
    """The job's, repeated here so that jobs are listed by delivery state from one index."""
    destination: Mapped[str]
    kind: Mapped[str]
    file: Mapped[str]
    digest: Mapped[str] = mapped_column(default="")
    """What the file must hash to when it leaves. Empty if none is known."""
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


class Command(Table):
    """A command that changed or exported something, and who ran it."""

    __tablename__ = "commands"
    __table_args__ = (_partial("commands_to_log", "id", where="logged IS FALSE"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    at: Mapped[float]
    user_name: Mapped[str]
    text: Mapped[str]
    logged: Mapped[bool] = mapped_column(default=False)


class Tally(Table):
    """The counts of one photographer on one camera in one month. It holds nothing of a patient."""

    __tablename__ = "tallies"
    __table_args__ = (
        Index("tallies_by_group", "camera", "month", "operator", "sender", unique=True),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    camera: Mapped[str]
    month: Mapped[str]
    operator: Mapped[str]
    sender: Mapped[str]
    photographs: Mapped[int]
    unclear: Mapped[int]
    badly_positioned: Mapped[int]
    skipped: Mapped[int]
    disputed: Mapped[int]
    retaken: Mapped[int]
    corrected: Mapped[int]


class Trash(Table):
    """A file of a pruned job that may still be on disk."""

    __tablename__ = "trash"

    file: Mapped[str] = mapped_column(primary_key=True)


class TidyFolder(Table):
    """A folder of the spool in which every file had its row, when it had this change time."""

    __tablename__ = "tidy_folders"

    name: Mapped[str] = mapped_column(primary_key=True)
    changed_ns: Mapped[int]


class ClockJump(Table):
    """A step of the clock that does not count towards the age of the jobs up to `after_job`."""

    __tablename__ = "clock_jumps"

    id: Mapped[int] = mapped_column(primary_key=True)
    after_job: Mapped[int]
    seconds: Mapped[float]


class User(Table):
    """Someone who may see the pages."""

    __tablename__ = "users"

    name: Mapped[str] = mapped_column(primary_key=True)
    password_hash: Mapped[str]


class Login(Table):
    """A browser in which a user is logged in."""

    __tablename__ = "logins"

    digest: Mapped[str] = mapped_column(primary_key=True)
    """Of the browser's secret, which is itself never stored."""
    user_name: Mapped[str] = mapped_column(ForeignKey("users.name"))
    until: Mapped[float]
