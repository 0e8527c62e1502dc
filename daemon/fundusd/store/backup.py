"""A copy of a working storage folder, from which a daemon can carry on. Its queue is SQLite."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from fundus_db.copying import back_up_queue
from fundus_db.database import Database
from fundusd.errors import UsageError
from fundusd.store.spool import Spool, sync

_MARK = "backup-of"


def back_up(spool: Spool, database: Database, folder: Path) -> int:
    """Returns the number of files copied.

    The database is copied first, so every file that it names is there to be copied after it. It
    takes its name last, so a backup that is cut short leaves the one before it whole.
    """
    copy = Spool(folder)
    _check_target(spool, copy, database.installation)
    draft = folder / "database.partial"
    for leftover in folder.glob(f"{draft.name}*"):
        leftover.unlink()
    back_up_queue(database, draft)
    copied = 0
    for source in (*spool.photographs.glob("*"), *spool.results.glob("*")):
        for path in source.glob("*"):
            # Spool files never change, so one that is there already is the same.
            if not copy.has(name := spool.name(path)):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                with suppress(FileNotFoundError):  # Pruned meanwhile.
                    shutil.copy2(path, partial := folder / "file.partial")
                    partial.rename(folder / name)
                    copied += 1
    os.sync()
    draft.replace(copy.database)
    sync(folder)
    return copied


def _check_target(spool: Spool, copy: Spool, installation: str) -> None:
    if copy.root.resolve().is_relative_to(spool.root.resolve()):
        raise UsageError("A backup must lie outside the storage directory.")
    copy.root.mkdir(0o700, parents=True, exist_ok=True)
    mark, used = copy.root / _MARK, {path.name for path in copy.root.iterdir()} - {"lost+found"}
    # A folder with a lock has been served, so it may hold what nothing else does.
    if "lock" in used or (used and not (mark.exists() and mark.read_text() == installation)):
        raise UsageError(f"{copy.root} is neither empty nor an unused backup of this queue.")
    copy.root.chmod(0o700)
    mark.write_text(installation)
