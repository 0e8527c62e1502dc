"""The first tables."""

import uuid

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_WHOLE = sa.BigInteger().with_variant(sa.Integer, "sqlite")
_TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    """Make the tables of format 0001."""
    installation = op.create_table(
        "installation",
        sa.Column("name", _TEXT, primary_key=True),
    )
    op.create_table(
        "jobs",
        sa.Column("id", _WHOLE, primary_key=True),
        sa.Column("file", _TEXT, nullable=False),
        sa.Column("digest", _TEXT, nullable=False),
        sa.Column("size", _WHOLE, nullable=False),
        sa.Column("received_at", sa.Double, nullable=False),
        sa.Column("sender", _TEXT, nullable=False),
        sa.Column("sop_instance_uid", _TEXT, nullable=False),
        sa.Column("study_instance_uid", _TEXT, nullable=False),
        sa.Column("patient_id", _TEXT, nullable=False),
        sa.Column("patient_name", _TEXT, nullable=False),
        sa.Column("name_key", _TEXT, nullable=False),
        sa.Column("identity", _TEXT, nullable=False),
        sa.Column("state", _TEXT, nullable=False),
        sa.Column("reason", _TEXT),
        sa.Column("verdict", _TEXT),
        sa.Column("view", _TEXT),
        sa.Column("concern", _TEXT),
        sa.Column("unrouted", sa.Boolean, nullable=False),
        sa.Column("pruned", sa.Boolean, nullable=False),
        sa.Column("priority", _WHOLE, nullable=False),
        sa.Column("token", _TEXT),
        sa.Column("lease_until", sa.Double),
        sa.Column("crashes", _WHOLE, nullable=False),
        sa.Column("replay", _WHOLE, nullable=False),
        sa.Column("method", _TEXT),
        sa.Column("model", _TEXT),
        sa.Column("send", sa.Boolean, nullable=False),
        sa.Column("fingerprint", sa.LargeBinary),
        sa.Column("revision", _WHOLE, nullable=False),
        sa.Column("copy_of", _WHOLE),
        sa.Column("reuses_uid", sa.Boolean, nullable=False),
        sa.Column("corrected_by", _WHOLE),
        sa.Index("jobs_by_concern", "concern", "pruned", "received_at", "id"),
        sa.Index("jobs_by_name", "name_key"),
        sa.Index("jobs_by_patient", "patient_id"),
        sa.Index("jobs_by_file", "file", unique=True),
        sa.Index("jobs_by_sender", "sender", "pruned", "received_at", "id"),
        sa.Index("jobs_by_sender_state", "sender", "state", "pruned", "received_at", "id"),
        sa.Index("jobs_by_state", "state", "pruned", "received_at", "id"),
        sa.Index("jobs_by_study", "study_instance_uid"),
        sa.Index("jobs_by_time", "pruned", "received_at", "id"),
        sa.Index("jobs_by_uid", "sop_instance_uid", "id"),
        sa.Index("jobs_by_verdict", "verdict", "pruned", "received_at", "id"),
        sa.Index("jobs_to_claim", "state", "priority", "id"),
        sa.Index("jobs_unrouted", "unrouted", "pruned", "received_at", "id"),
    )
    op.create_table(
        "deliveries",
        sa.Column("id", _WHOLE, primary_key=True),
        sa.Column("job_id", _WHOLE, sa.ForeignKey("jobs.id"), nullable=False),
        sa.Column("received_at", sa.Double, nullable=False),
        sa.Column("destination", _TEXT, nullable=False),
        sa.Column("kind", _TEXT, nullable=False),
        sa.Column("file", _TEXT, nullable=False),
        sa.Column("sop_instance_uid", _TEXT, nullable=False),
        sa.Column("state", _TEXT, nullable=False),
        sa.Column("reason", _TEXT),
        sa.Column("priority", _WHOLE, nullable=False),
        sa.Column("due_at", sa.Double, nullable=False),
        sa.Column("token", _TEXT),
        sa.Column("attempts", _WHOLE, nullable=False),
        sa.Column("offered", sa.Boolean, nullable=False),
        sa.Column("withdraw", sa.Boolean, nullable=False),
        sa.Column("commitment", _TEXT),
        sa.Index("deliveries_by_commitment", "commitment"),
        sa.Index("deliveries_by_job", "job_id"),
        sa.Index("deliveries_by_state", "state", "received_at", "job_id"),
        sa.Index("deliveries_to_claim", "state", "destination", "priority", "due_at"),
        sa.Index("deliveries_to_withdraw", "withdraw", "received_at", "job_id"),
    )
    op.create_table(
        "events",
        sa.Column("id", _WHOLE, primary_key=True),
        sa.Column("job_id", _WHOLE, sa.ForeignKey("jobs.id"), nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("text", _TEXT, nullable=False),
        sa.Index("events_by_job", "job_id"),
    )
    op.create_table(
        "results",
        sa.Column("id", _WHOLE, primary_key=True),
        sa.Column("job_id", _WHOLE, sa.ForeignKey("jobs.id"), nullable=False),
        sa.Column("token", _TEXT, nullable=False),
        sa.Column("replay", _WHOLE, nullable=False),
        sa.Column("made_at", sa.Double, nullable=False),
        sa.Column("analysis", sa.JSON, nullable=False),
        sa.Column("objects", sa.JSON, nullable=False),
        sa.Index("results_by_job", "job_id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "users",
        sa.Column("name", _TEXT, primary_key=True),
        sa.Column("password_hash", _TEXT, nullable=False),
    )
    op.create_table(
        "logins",
        sa.Column("digest", _TEXT, primary_key=True),
        sa.Column("user_name", _TEXT, sa.ForeignKey("users.name"), nullable=False),
        sa.Column("until", sa.Double, nullable=False),
    )
    op.bulk_insert(installation, [{"name": uuid.uuid4().hex}])
