"""Opening the database that belongs with a spool, and moving from SQLite to PostgreSQL.

Under a wrong or empty database every file in the spool would be adopted and reported a second
time, under new UIDs. So the spool names its installation, and only that one's queue is opened.
"""

import secrets
from contextlib import suppress
from functools import partial

from fundus_db import installation, pruning
from fundus_db.copying import copy_queue, is_empty
from fundus_db.database import DamagedDatabaseError, Database, DatabaseError, NoQueueError
from fundusd.config import Storage
from fundusd.errors import UsageError, needing
from fundusd.store.digests import keyed
from fundusd.store.history import record_command
from fundusd.store.spool import INSTALLATION, KEY, POSTGRESQL, Spool

WAYS_BACK = (
    "Put the right one back, or run `fundusd restore FOLDER` with a backup. Without a backup, "
    "`fundusd restore --from-spool` makes a new queue of the stored photographs."
)


def has_queue(spool: Spool) -> bool:
    """Whether this spool has, or once had, a database."""
    marked = spool.has(INSTALLATION) or spool.has(POSTGRESQL)
    return marked or spool.database.exists() or any(spool.photographs.glob("*/*.dcm"))


def open_database(storage: Storage, spool: Spool) -> Database:
    """Open the spool's own queue, or make one if the spool is new. Any other is refused."""
    try:
        database = _postgresql(storage, spool) if storage.database else _sqlite(spool)
    except (NoQueueError, DamagedDatabaseError) as error:
        raise UsageError(f"{error}. {WAYS_BACK}") from error
    if spool.write_once(INSTALLATION, database.installation) != database.installation:
        raise _another_installation(spool, database)
    _settle_key(spool, database)
    return database


def _sqlite(spool: Spool) -> Database:
    if spool.has(POSTGRESQL):
        raise UsageError(f"{spool.root} belongs with PostgreSQL. Set `database` in [storage].")
    is_new = not (spool.has(INSTALLATION) or any(spool.photographs.glob("*/*.dcm")))
    # Asked before SQLite is, which would make the file and delete the log beside it.
    if not (is_new or (spool.database.exists() and spool.database.stat().st_size)):
        raise NoQueueError(f"{spool.database} is missing or empty")
    return Database(spool.database, create=is_new)


def _postgresql(storage: Storage, spool: Spool) -> Database:
    if not spool.has(POSTGRESQL) and has_queue(spool):
        raise UsageError(f"{spool.root} has a SQLite queue. Move it with `fundusd migrate`.")
    try:
        database = open_postgresql(storage, create=not spool.has(POSTGRESQL))
    except NoQueueError as error:
        raise NoQueueError(f"{error}, so {spool.root} belongs with another database") from error
    if not (is_empty(database) or spool.has(POSTGRESQL)):
        raise UsageError(
            f"{database.name} has a queue whose spool is not in {spool.root}. Is it mounted?"
        )
    if spool.write_once(POSTGRESQL, database.installation) != database.installation:
        raise _another_installation(spool, database)
    return database


def _another_installation(spool: Spool, database: Database) -> UsageError:
    return UsageError(
        f"{spool.root} belongs with another database than {database.name}. {WAYS_BACK}"
    )


def read_key(spool: Spool) -> bytes:
    """The installation's key, which is kept in the spool and never in the database."""
    return (spool.root / KEY).read_bytes()


def is_key_of(database: Database, spool: Spool) -> bool:
    """Whether the spool holds the key that the database was made with, if it has had one."""
    check = installation.key_check(database)
    return not check or (spool.has(KEY) and keyed(read_key(spool), "check") == check)


def _settle_key(spool: Spool, database: Database) -> None:
    if not installation.key_check(database):
        with_key = partial(keyed, spool.write_once(KEY, secrets.token_hex(32)).encode())
        if installation.set_key(database, with_key("check"), with_key):
            # The plain digests linger in the file. If there is no room now, a prune clears them.
            with suppress(DatabaseError):
                pruning.overwrite_deleted(database, compact=True)
    if not is_key_of(database, spool):
        raise UsageError(f"{spool.root / KEY} is missing, or is not this queue's key. {WAYS_BACK}")


def migrate(storage: Storage, spool: Spool) -> int:
    """Copy a SQLite queue into PostgreSQL, and return the number of jobs.

    The SQLite file is left as it was, and no longer read.
    """
    if not storage.database:
        raise UsageError("First set `database` in [storage] to the URL of an empty database.")
    if not spool.database.exists() or spool.has(POSTGRESQL):
        raise UsageError(f"There is no SQLite queue in {spool.root} to move.")
    spool.become_owner()
    with spool.locked():
        source = open_database(storage.model_copy(update={"database": None}), spool)
        record_command(source, "migrate")
        count = copy_queue(source, open_postgresql(storage))
        spool.write_once(POSTGRESQL, source.installation)
        source.close()
    return count


def open_postgresql(storage: Storage, *, create: bool = True) -> Database:
    """Open the settings' PostgreSQL database, whichever spool it belongs with."""
    assert storage.database
    with needing("postgres"):
        return Database(storage.database.get_secret_value(), create=create)
