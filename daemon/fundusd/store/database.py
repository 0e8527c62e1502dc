"""Opening the database that belongs with a spool, and moving from SQLite to PostgreSQL.

Under a wrong database every file in the spool would be adopted and reported a second time. So a
spool that belongs with PostgreSQL says so, and names the installation.
"""

from pathlib import Path

from fundus_db.copying import copy_queue, is_empty
from fundus_db.database import Database
from fundusd.config import Storage
from fundusd.errors import UsageError, needing
from fundusd.store.spool import Spool, sync


def has_queue(spool: Spool) -> bool:
    return spool.database.exists() or _mark(spool).exists()


def open_database(storage: Storage, spool: Spool) -> Database:
    mark = _mark(spool)
    if not storage.database:
        if mark.exists():
            raise UsageError(f"{spool.root} belongs with PostgreSQL. Set `database` in [storage].")
        return Database(spool.database)
    if spool.database.exists() and not mark.exists():
        raise UsageError(f"{spool.root} has a SQLite queue. Move it with `fundusd migrate`.")
    database = open_postgresql(storage)
    if not mark.exists():
        if not is_empty(database):
            raise UsageError(
                f"{database.name} has a queue whose spool is not in {spool.root}. Is it mounted?"
            )
        _write_mark(spool, database.installation)
    if mark.read_text() != database.installation:
        raise UsageError(f"{spool.root} belongs with another database than {database.name}.")
    return database


def migrate(storage: Storage, spool: Spool) -> int:
    """Returns the number of jobs moved. The SQLite file is left as it was, and no longer read."""
    if not storage.database:
        raise UsageError("First set `database` in [storage] to the URL of an empty database.")
    if not spool.database.exists() or _mark(spool).exists():
        raise UsageError(f"There is no SQLite queue in {spool.root} to move.")
    spool.become_owner()
    with spool.locked():
        source, target = Database(spool.database), open_postgresql(storage)
        count = copy_queue(source, target)
        _write_mark(spool, source.installation)
        source.close()
    return count


def open_postgresql(storage: Storage) -> Database:
    assert storage.database
    with needing("postgres"):
        return Database(storage.database.get_secret_value())


def _mark(spool: Spool) -> Path:
    return spool.root / "postgresql"


def _write_mark(spool: Spool, installation: str) -> None:
    draft = spool.root / f"postgresql.{spool.incoming.name}"
    draft.write_text(installation)
    # Root may run this, and the daemon's user must read it. The folder itself is private.
    draft.chmod(0o644)
    sync(draft)
    draft.replace(_mark(spool))
    sync(spool.root)
