"""Opening the database, and its transactions."""

import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from sqlalchemy import (
    Connection,
    CursorResult,
    Executable,
    Text,
    bindparam,
    exc,
    func,
    insert,
    inspect,
    select,
    text,
)
from sqlalchemy.orm import Session
from sqlalchemy.orm.attributes import set_committed_value

from fundus_db.engines import NOW, postgresql_engine, sqlite_engine
from fundus_db.tables import Delivery, Event, Installation, Job

REVISION = "0002"
LEASE_SECONDS = 10.0
_WHAT_TIME = select(NOW)
_NOTE = insert(Event).values(at=NOW).inline()
_LOCK = select(func.pg_advisory_xact_lock(func.hashtextextended(bindparam("name", type_=Text), 0)))


_OLDEST_SQLITE = 3, 35
"""The first with RETURNING."""


class DatabaseError(Exception):
    """The database is locked, full, damaged, out of reach or from a newer release."""


class DamagedDatabaseError(DatabaseError):
    """The SQLite file is damaged. Waiting will not mend it."""


class NoQueueError(DatabaseError):
    """The database has no tables, and was not to be given any."""


class OldSqliteError(DatabaseError):
    """Python's SQLite is too old to hold a queue."""


def check_sqlite() -> None:
    """Raise `OldSqliteError` now, since otherwise only the first write would fail."""
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise OldSqliteError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and the queue needs 3.35 or later"
        )


class Transaction:
    """One transaction. `run` takes a statement, and `rows` gives whole objects.

    Statements that every photograph takes are built once, as constants with named parameters.
    """

    def __init__(self, connection: Connection, *, writes: bool) -> None:
        self.connection = connection
        connection.begin()
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    def run(self, statement: Executable, /, **values: Any) -> CursorResult[*tuple[Any, ...]]:
        """Run a statement with these values for its parameters."""
        return self.connection.execute(statement, values)

    def run_many(self, statement: Executable, rows: Sequence[Mapping[str, Any]]) -> None:
        """Run a statement once for each set of values, of which there may be none."""
        if rows:
            self.connection.execute(statement, rows)

    @cached_property
    def rows(self) -> Session:
        """A session within this transaction. Changes to its objects are saved at the end."""
        return Session(self.connection, expire_on_commit=False)

    @cached_property
    def now(self) -> float:
        """The time by the database's clock."""
        return float(self.run(_WHAT_TIME).scalar_one())

    def note(self, job_id: int, what: str) -> None:
        """Add a line to a job's history."""
        self.run(_NOTE, job_id=job_id, text=what)

    def lock(self, name: str) -> None:
        """Wait for any other transaction that locked this name. In SQLite, writers always wait."""
        if self.connection.dialect.name == "postgresql":
            self.run(_LOCK, name=name)

    def locked_job(self, job_id: int) -> Job:
        """Load a job and its deliveries, none of which another can change until this ends."""
        job = self.rows.get_one(Job, job_id, with_for_update={"key_share": True})
        own = select(Delivery).where(Delivery.job_id == job_id).order_by(Delivery.id)
        set_committed_value(job, "deliveries", self.rows.scalars(own.with_for_update()).all())
        return job

    def disable_idle_timeout(self) -> None:
        """Keep PostgreSQL from taking long work for a frozen node."""
        if self.connection.dialect.name == "postgresql":
            self.run(text("SET LOCAL idle_in_transaction_session_timeout = 0"))

    def commit(self) -> None:
        """Save what was changed, and end the transaction."""
        if "rows" in vars(self):
            self.rows.flush()
            self.rows.close()
        self.connection.commit()


class Database:
    """A queue in SQLite or PostgreSQL.

    Rows that come out of it are snapshots: changing one changes nothing stored.
    """

    def __init__(self, where: Path | str, timeout: float = 10, *, create: bool = True) -> None:
        """Open a SQLite file or a PostgreSQL URL, making or upgrading its tables as needed.

        A lock is awaited `timeout` seconds.
        """
        self.shared, self._timeout = isinstance(where, str), timeout
        if isinstance(where, str):
            self._engine = postgresql_engine(where, timeout)
            self.name = f'PostgreSQL database "{self._engine.url.database}"'
        else:
            check_sqlite()
            self._engine, self.name = sqlite_engine(where, timeout), str(where)
        # SQLite makes waiting writers poll, which starves some. Threads take turns here instead.
        self._turn = threading.Semaphore(8 if self.shared else 1)
        self._failed_at: float | None = None
        self._cause, self._damaged = "", False
        self._migrate(create=create)
        with self.read() as tx:
            self.installation: str = tx.run(select(Installation.name)).scalar_one()

    @property
    def failing(self) -> bool:
        """Whether the last write from here failed, within the past minute."""
        return self._failed_at is not None and time.monotonic() - self._failed_at < 60

    @property
    def trouble(self) -> str | None:
        """What is wrong with it, as far as this process has seen. Damage is never forgotten."""
        if self._damaged:
            return "the database is damaged; restore a backup"
        return f"the database is out of reach: {self._cause}" if self.failing else None

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        """Open a transaction that changes nothing."""
        with self._connection() as connection:
            yield (tx := Transaction(connection, writes=False))
            tx.commit()

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """Open a transaction whose changes are on disk by the time that the block ends."""
        if not self._turn.acquire(timeout=self._timeout):
            raise DatabaseError(f"{self.name}: database is locked")
        try:
            with self._connection() as connection:
                yield (tx := Transaction(connection, writes=True))
                tx.commit()
            self._failed_at = None
        except DatabaseError as error:
            self._failed_at = time.monotonic()
            # A server's own words may name hosts and users, and /health is open to anyone.
            self._cause = "see the log" if self.shared else str(error).rpartition(": ")[2]
            raise
        finally:
            self._turn.release()

    def ping(self) -> None:
        """Raise `DatabaseError` if it cannot be reached."""
        with self.write() as tx:
            tx.run(_WHAT_TIME)

    def run_outside_transaction(self, statement: str, *values: str) -> Any:
        """Run what SQLite will not do within a transaction. Returns its first value, if any."""
        with self._connection() as connection:
            result = connection.exec_driver_sql(statement, values)
            return result.scalar() if result.returns_rows else None

    def close(self) -> None:
        """Close every connection."""
        self._engine.dispose()

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except exc.IntegrityError:
            raise
        except (exc.DBAPIError, exc.TimeoutError) as error:
            original = getattr(error, "orig", error)
            # PostgreSQL's later lines may quote a row.
            cause = str(original).partition("\n")[0]
            code = getattr(original, "sqlite_errorcode", 0) & 0xFF
            damaged = code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
            self._damaged |= damaged
            kind = DamagedDatabaseError if damaged else DatabaseError
            raise kind(f"{self.name}: {cause}") from error

    def _migrate(self, *, create: bool) -> None:
        with self.read() as tx:
            made = inspect(tx.connection).has_table("alembic_version")
            found = (
                tx.run(text("SELECT version_num FROM alembic_version")).scalar() if made else None
            )
        if not (found or create):
            raise NoQueueError(f"{self.name} is empty")
        if found and found > REVISION:
            raise DatabaseError(
                f"{self.name} has format {found}, from a newer fundusd; this one reads up to "
                f"{REVISION}. It was left untouched. Install the newer release again."
            )
        if not self.shared:
            self.run_outside_transaction("PRAGMA journal_mode=WAL")
        if found != REVISION:
            from alembic import command, config

            with self.write() as tx:
                tx.disable_idle_timeout()
                tx.lock("migration")
                settings = config.Config(attributes={"connection": tx.connection})
                settings.set_main_option("script_location", "fundus_db:migrations")
                command.upgrade(settings, "head")
