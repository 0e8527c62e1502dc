"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fundusd.errors import UsageError

if TYPE_CHECKING:
    from fundus_db.database import Database
    from fundusd.config import Settings
    from fundusd.store.spool import Spool


class Method(StrEnum):
    NETWORK = "network"
    REGRESSION = "regression"
    SHAPE = "shape"


class Listing(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"


Config = Annotated[Path | None, Option(envvar="FUNDUSD_CONFIG", help="The settings file.")]
MethodOption = Annotated[Method, Option(help="How the landmarks are found.")]
Model = Annotated[Path | None, Option(help="A folder that `fundusd train` wrote.")]
Jobs = Annotated[int | None, Option(min=1, help="Processes; by default one for each core.")]
ListingOption = Annotated[Listing, Option("--format")]
DryRun = Annotated[bool, Option("--dry-run", help="Say what would be done, and change nothing.")]

JobIds = Annotated[
    list[int] | None, Argument(metavar="[JOB]...", help="Job numbers.", min=1, max=2**62)
]
Patients = Annotated[list[str] | None, Option("--patient", metavar="ID", help="Patient ID.")]
Studies = Annotated[list[str] | None, Option("--study", metavar="UID", help="Study Instance UID.")]
Senders = Annotated[list[str] | None, Option("--sender", help="A sender's name or AE title.")]
Cameras = Annotated[
    list[str] | None,
    Option("--camera", metavar="NAME", help="A camera, as `fundusd report` names it."),
]
States = Annotated[
    list[str] | None,
    Option(
        "--state",
        help="Of a job: queued, running, done, skipped, failed, ungradable, unrouted, damaged, "
        "retake, disputed, corrected. "
        "Of a delivery: pending, sent, uncommitted, committed, refused, cancelled, held, withdraw.",
    ),
]
Since = Annotated[str | None, Option(metavar="DATE", help="Received on or after this day.")]
Until = Annotated[str | None, Option(metavar="DATE", help="Received on or before this day.")]


def open_queue(
    config: Path | None, *, create: bool = False, makes_room: bool = False
) -> tuple["Settings", "Spool", "Database"]:
    """Load the settings, and open their spool and database, which must exist unless `create`.

    A command that `makes_room` may use the part of the disk that was set aside.
    """
    from fundusd.config import load_settings
    from fundusd.store.database import has_queue, open_database
    from fundusd.store.history import current_user
    from fundusd.store.spool import Spool

    settings = load_settings(config)
    spool = Spool(settings.storage.directory)
    current_user()
    if create:
        spool.root.mkdir(0o700, parents=True, exist_ok=True)
        spool.become_owner()
    elif not has_queue(spool):
        raise UsageError(
            f"There is no queue in {spool.root}. Give the daemon's settings with --config."
        )
    if makes_room:
        spool.use_spare_room()
    return settings, spool, open_database(settings.storage, spool)
