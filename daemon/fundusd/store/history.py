"""Recording who ran a command that changes or exports something."""

import os
import pwd
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fundus_db.database import Database
    from fundus_db.queries import Selection


@cache
def current_user() -> str:
    """Who runs this command. Ask once before the process becomes the daemon's user."""
    try:
        name = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        name = f"user {os.getuid()}"
    sudo = os.environ.get("SUDO_USER", "").encode(errors="replace").decode()
    return f"{sudo[:64]} as {name}" if sudo and sudo != name else name


def record_command(
    database: "Database", *words: object, selection: "Selection | None" = None
) -> None:
    """Put a command into the history, from which the daemon logs it. Empty words are left out."""
    from fundus_db import history

    text = " ".join(map(str, filter(None, (*words, *(_filters(selection) if selection else ())))))
    history.add_command(database, current_user(), text.encode(errors="replace").decode())


def _filters(selection: "Selection") -> list[str]:
    """As they were typed, but for those that stand for a patient."""

    def day(seconds: float) -> str:
        return datetime.fromtimestamp(seconds).astimezone().date().isoformat()

    return [
        *map(str, selection.ids),
        *["--patient …"] * len(selection.patients),
        *["--study …"] * len(selection.studies),
        *(f"--sender {sender}" for sender in selection.senders),
        *(f"--camera {camera}" for camera in selection.cameras),
        *(f"--state {state}" for state in selection.states),
        "" if selection.since is None else f"--since {day(selection.since)}",
        "" if selection.before is None else f"--until {day(selection.before - 1)}",
    ]
