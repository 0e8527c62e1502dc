"""What an interrupted `detect` had finished, so that the next run need not do it again."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from fundusd import __version__
from fundusd.analysis.records import Record
from fundusd.batch.task import Task
from fundusd.errors import UsageError

_APPLICATION = int.from_bytes(b"fund")


class Journal:
    """Finished files. A record is used again only for the same file, model and options."""

    def __init__(self, connection: sqlite3.Connection, model: str) -> None:
        self._connection, self._model = connection, model
        self._keys: dict[int, bytes] = {}

    def recall(self, task: Task) -> Record | None:
        """Return a task's record if it is done. Ask before reading the file, which may change."""
        with suppress(OSError):
            file = os.stat(task.path)
            facts = task, os.getcwd(), file.st_size, file.st_mtime_ns, self._model, __version__
            key = hashlib.sha256(ascii(facts).encode()).digest()
            row = self._connection.execute(
                "SELECT record FROM done WHERE key = ?", [key]
            ).fetchone()
            record: Record | None = row and json.loads(row[0])
            drawn = task.stem and record and record["width"]
            if record and (not drawn or os.path.exists(f"{task.stem}.picture.jpg")):
                return record
            self._keys[id(task)] = key
        return None

    def keep(self, task: Task, record: Record) -> None:
        """Note a task as done, unless it ended in an error."""
        if (key := self._keys.pop(id(task), None)) and record["status"] != "error":
            self._connection.execute("REPLACE INTO done VALUES (?, ?)", [key, json.dumps(record)])


@contextmanager
def open_journal(path: Path, model: str) -> Iterator[Journal]:
    """Open or make a journal, and refuse any other file."""
    try:
        with closing(sqlite3.connect(path, isolation_level=None)) as connection:
            if not path.stat().st_size:
                connection.execute(f"PRAGMA application_id = {_APPLICATION}")
            if connection.execute("PRAGMA application_id").fetchone() != (_APPLICATION,):
                raise UsageError(f"{path} is not a journal that `fundusd detect` wrote.")
            connection.execute(
                "CREATE TABLE IF NOT EXISTS done (key BLOB PRIMARY KEY, record TEXT)"
            )
            # Each result survives a kill without a wait for the disk; a power cut costs a few.
            for setting in ("locking_mode=EXCLUSIVE", "journal_mode=WAL", "synchronous=NORMAL"):
                connection.execute(f"PRAGMA {setting}")
            yield Journal(connection, model)
    except sqlite3.Error as error:
        raise UsageError(f"{path} cannot serve as a journal: {error}.") from error
