"""Digests of pixels and objects, cameras and quality, the tables for upkeep, and partial indexes.

What needs the spool is done by the daemon: it keys the identities when it first opens the queue,
and fills in `pixel_digest`, `demographics` and the camera in the background.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_WHOLE = sa.BigInteger().with_variant(sa.Integer, "sqlite")
_TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_NEWEST = "pruned, received_at, id"
_COLUMNS: dict[str, list[tuple[str, sa.types.TypeEngine[Any]]]] = {
    "installation": [
        ("key_check", _TEXT),
        ("clock_read_at", sa.Double()),
        ("clock_read_after", _WHOLE),
        ("unfilled_up_to", _WHOLE),
    ],
    "jobs": [
        ("demographics", _TEXT),
        ("damage", _TEXT),
        ("pixel_digest", _TEXT),
        ("same_pixels_as", _WHOLE),
        ("covers", _TEXT),
        ("side", _TEXT),
        ("clear", sa.Boolean()),
        ("positioned", sa.Boolean()),
        ("advice", _TEXT),
        ("tally_id", _WHOLE),
    ],
}
_CAMERA_COLUMNS = (
    *("camera", "station", "serial_number", "camera_model"),
    *("institution", "operator", "study_date", "accession_number"),
)
_COUNTS = (
    *("photographs", "unclear", "badly_positioned"),
    *("skipped", "disputed", "retaken", "corrected"),
)
_INDEXES = {
    "jobs_by_camera": f"jobs (camera, {_NEWEST})",
    "jobs_by_camera_state": f"jobs (camera, state, {_NEWEST})",
    "jobs_to_tally": "jobs (id) WHERE tally_due IS TRUE",
    "jobs_unseen": "jobs (sop_instance_uid, state, id) "
    "WHERE state IN ('queued', 'running') AND fingerprint IS NULL",
    "jobs_by_pixels": "jobs (pixel_digest, id) WHERE pixel_digest IS NOT NULL",
    "jobs_by_concern": f"jobs (concern, {_NEWEST}) WHERE concern IS NOT NULL",
    "jobs_by_damage": f"jobs (damage, {_NEWEST}) WHERE damage IS NOT NULL",
    "jobs_unrouted": f"jobs ({_NEWEST}) WHERE unrouted IS TRUE",
    "jobs_to_confirm": f"jobs ({_NEWEST}) WHERE same_pixels_as IS NOT NULL",
    "deliveries_to_withdraw": "deliveries (received_at, job_id) WHERE withdraw IS TRUE",
    "deliveries_by_commitment": "deliveries (commitment) WHERE commitment IS NOT NULL",
    "deliveries_failing": "deliveries (state, destination, attempts) "
    "WHERE state = 'pending' AND attempts > 0",
    "commands_to_log": "commands (id) WHERE logged IS FALSE",
}
_DATA = (
    "UPDATE installation SET unfilled_up_to = (SELECT max(id) FROM jobs)",
    """UPDATE jobs SET camera = sender, covers = view, side = substr(view, 1, 1), tally_due = TRUE,
        fetched = (priority > 0), disputed = (coalesce(concern, '') = 'disputed'
            OR coalesce(reason, '') LIKE '%the header says side%')""",
    "UPDATE jobs SET digest = '' WHERE length(digest) != 32",
    # A correction shows a pruned job again. It is then the only kind without its first event.
    """UPDATE jobs SET files_deleted = TRUE WHERE pruned OR (
        corrected_by IS NOT NULL AND NOT EXISTS (
            SELECT 1 FROM events WHERE job_id = jobs.id
            AND (text LIKE 'received from%' OR text LIKE 'adopted from%')))""",
    # The corrected photograph has the same UID, so it must not be deleted with the wrong one.
    """UPDATE deliveries SET withdraw = FALSE,
        digest = (SELECT digest FROM jobs WHERE id = job_id) WHERE kind = 'original'""",
    # A trial that was a job's first result left it undelivered and on no list.
    """UPDATE jobs SET unrouted = TRUE WHERE state = 'done' AND NOT (send OR pruned)
        AND corrected_by IS NULL AND NOT EXISTS (
            SELECT 1 FROM deliveries WHERE job_id = jobs.id AND kind != 'original')""",
)


def upgrade() -> None:
    """Turn format 0001 into 0002."""
    for table, columns in _COLUMNS.items():
        for name, kind in columns:
            op.add_column(table, sa.Column(name, kind))
    for name in ("files_deleted", "recovered", "fetched", "disputed", "tally_due"):
        op.add_column(
            "jobs", sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())
        )
    for name in _CAMERA_COLUMNS:
        op.add_column("jobs", sa.Column(name, _TEXT, nullable=False, server_default=""))
    op.add_column("jobs", sa.Column("tally_marks", _WHOLE, nullable=False, server_default="0"))
    group = ["camera", "month", "operator", "sender"]
    op.create_table(
        "tallies",
        sa.Column("id", _WHOLE, primary_key=True),
        *(sa.Column(name, _TEXT, nullable=False) for name in group),
        *(sa.Column(name, _WHOLE, nullable=False) for name in _COUNTS),
    )
    op.create_index("tallies_by_group", "tallies", group, unique=True)
    op.add_column("deliveries", sa.Column("digest", _TEXT, nullable=False, server_default=""))
    op.create_table(
        "commands",
        sa.Column("id", _WHOLE, primary_key=True),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("user_name", _TEXT, nullable=False),
        sa.Column("text", _TEXT, nullable=False),
        sa.Column("logged", sa.Boolean, nullable=False),
    )
    op.create_table("trash", sa.Column("file", _TEXT, primary_key=True))
    op.create_table(
        "tidy_folders",
        sa.Column("name", _TEXT, primary_key=True),
        sa.Column("changed_ns", _WHOLE, nullable=False),
    )
    op.create_table(
        "clock_jumps",
        sa.Column("id", _WHOLE, primary_key=True),
        sa.Column("after_job", _WHOLE, nullable=False),
        sa.Column("seconds", sa.Double, nullable=False),
    )
    for name, definition in _INDEXES.items():
        op.execute(f"DROP INDEX IF EXISTS {name}")
        op.execute(f"CREATE INDEX {name} ON {definition}")
    for statement in _DATA:
        op.execute(statement)
