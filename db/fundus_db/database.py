"""Opening the database, and its transactions."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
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
from fundus_db.prepared import Prepared, Statement
from fundus_db.tables import Delivery, Event, Installation, Job

REVISION = "0001"
LEASE_SECONDS = 10.0
_WHAT_TIME = select(NOW)
_NOTE = insert(Event).values(at=NOW).inline()
_EXCLUDE = select(
    func.pg_advisory_xact_lock(func.hashtextextended(bindparam("name", type_=Text), 0))
)
_prepared = lru_cache(256)(Prepared)


class DatabaseError(Exception):
    """The database is locked, full, damaged, out of reach or from a newer release."""


class Transaction:
    """`run` takes any statement, and `rows` gives whole objects.

    `first` and `each` are quicker, for the steps that every photograph takes. They remember the
    statement, so it must be a constant.
    """

    def __init__(self, connection: Connection, *, writes: bool) -> None:
        self.connection = connection
        self._cursor: Any = connection.connection.cursor()
        connection.begin()
        if connection.dialect.name == "sqlite":
            self._cursor.execute("BEGIN IMMEDIATE" if writes else "BEGIN")

    def run(self, statement: Executable, /, **values: Any) -> CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(statement, values)

    def first(self, statement: Statement, /, **values: Any) -> Any:
        """Its first row, or None."""
        prepared = _prepared(statement, self.connection.dialect, tuple(values))
        self._cursor.execute(prepared.sql, prepared.parameters(values))
        rows = self._cursor.fetchall()
        return prepared.row(rows[0]) if rows else None

    def each(self, statement: Statement, rows: Sequence[Mapping[str, Any]]) -> None:
        """Run one that gives no rows, for each set of values."""
        if rows:
            prepared = _prepared(statement, self.connection.dialect, tuple(rows[0]))
            first, *more = map(prepared.parameters, rows)
            if more:
                self._cursor.executemany(prepared.sql, [first, *more])
            else:
                self._cursor.execute(prepared.sql, first)

    @cached_property
    def rows(self) -> Session:
        return Session(self.connection, expire_on_commit=False)

    @cached_property
    def now(self) -> float:
        return float(self.run(_WHAT_TIME).scalar_one())

    def note(self, job_id: int, what: str) -> None:
        self.each(_NOTE, [{"job_id": job_id, "text": what}])

    def exclude(self, name: str) -> None:
        """Wait for any other transaction that named the same. In SQLite, writers always do."""
        if self.connection.dialect.name == "postgresql":
            self.first(_EXCLUDE, name=name)

    def locked_job(self, job_id: int) -> Job:
        """With its deliveries, none of which a sender can change until this ends."""
        job = self.rows.get_one(Job, job_id, with_for_update={"key_share": True})
        own = select(Delivery).where(Delivery.job_id == job_id).order_by(Delivery.id)
        set_committed_value(job, "deliveries", self.rows.scalars(own.with_for_update()).all())
        return job

    def end(self) -> None:
        if "rows" in vars(self):
            self.rows.flush()
            self.rows.close()
        self.connection.commit()


class Database:
    """Rows that come out of it are snapshots: changing one changes nothing stored."""

    def __init__(self, where: Path | str, patience: float = 10) -> None:
        """Open a SQLite file or a PostgreSQL URL, making or upgrading its tables as needed.

        A lock is awaited `patience` seconds.
        """
        self.shared, self._patience = isinstance(where, str), patience
        if isinstance(where, str):
            self._engine = postgresql_engine(where, patience)
            self.name = f'PostgreSQL database "{self._engine.url.database}"'
        else:
            self._engine, self.name = sqlite_engine(where, patience), str(where)
        # SQLite makes waiting writers poll, which starves some. Threads take turns here instead.
        self._turn = threading.Semaphore(8 if self.shared else 1)
        self._failed_at: float | None = None
        self._migrate()
        with self.read() as tx:
            self.installation: str = tx.run(select(Installation.name)).scalar_one()

    @property
    def failing(self) -> bool:
        """Whether the last write from here failed, within the past minute."""
        return self._failed_at is not None and time.monotonic() - self._failed_at < 60

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        with self._connection() as connection:
            yield (tx := Transaction(connection, writes=False))
            tx.end()

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """On disk by the time that the block ends."""
        if not self._turn.acquire(timeout=self._patience):
            raise DatabaseError(f"{self.name}: database is locked")
        try:
            with self._connection() as connection:
                yield (tx := Transaction(connection, writes=True))
                tx.end()
            self._failed_at = None
        except DatabaseError:
            self._failed_at = time.monotonic()
            raise
        finally:
            self._turn.release()

    def ping(self) -> None:
        """Raise `DatabaseError` if it cannot be reached."""
        with self.write() as tx:
            tx.run(_WHAT_TIME)

    def run_alone(self, statement: str, *values: str) -> None:
        """For what SQLite will not do within a transaction."""
        with self._connection() as connection:
            connection.exec_driver_sql(statement, values)

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        driver = self._engine.dialect.loaded_dbapi
        try:
            with self._engine.connect() as connection:
                try:
                    yield connection
                except driver.Error as error:
                    # SQLAlchemy has not seen it. If the server went, the whole pool is dead.
                    if connection.dialect.is_disconnect(error, connection.connection, None):
                        connection.invalidate()
                        self._engine.dispose()
                    raise
        except (exc.IntegrityError, driver.IntegrityError):
            raise
        except (exc.DBAPIError, exc.TimeoutError, driver.Error) as error:
            # PostgreSQL's later lines may quote a row.
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise DatabaseError(f"{self.name}: {cause}") from error

    def _migrate(self) -> None:
        with self.read() as tx:
            made = inspect(tx.connection).has_table("alembic_version")
            found = (
                tx.run(text("SELECT version_num FROM alembic_version")).scalar() if made else None
            )
        if found and found > REVISION:
            raise DatabaseError(
                f"{self.name} has format {found}, from a newer fundusd; this one reads up to "
                f"{REVISION}. It was left untouched. Install the newer release again."
            )
        if not self.shared:
            self.run_alone("PRAGMA journal_mode=WAL")
        if found != REVISION:
            from alembic import command, config

            with self.write() as tx:
                take_time(tx)
                tx.exclude("migration")
                settings = config.Config(attributes={"connection": tx.connection})
                settings.set_main_option("script_location", "fundus_db:migrations")
                command.upgrade(settings, "head")


def take_time(tx: Transaction) -> None:
    """For long work, which must not be taken for a frozen node."""
    if tx.connection.dialect.name == "postgresql":
        tx.run(text("SET LOCAL idle_in_transaction_session_timeout = 0"))
