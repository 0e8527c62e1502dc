"""Opening the database, and its transactions."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from sqlalchemy import URL, create_engine, event, exc, inspect, select, text
from sqlalchemy.orm import Session

from fundus_db.tables import Event, Installation, Job

REVISION = "0001"
LEASE_SECONDS = 10.0
_NOW = text("SELECT (julianday('now') - 2440587.5) * 86400")


class DatabaseError(Exception):
    """The database is locked, full, damaged or from a newer release."""


class Transaction(Session):
    @cached_property
    def now(self) -> float:
        """By the database's clock, so that all who share it agree on when a lease ends."""
        return float(self.execute(_NOW).scalar_one())

    def note(self, job: Job, what: str) -> None:
        self.add(Event(job_id=job.id, at=self.now, text=what))


class Database:
    """Rows that come out of it are snapshots: changing one changes nothing stored."""

    def __init__(self, path: Path, patience: float = 10) -> None:
        """Open the file, making or upgrading it as needed. A lock is awaited `patience` seconds."""
        self.path, self._patience = path, patience
        self._engine = create_engine(
            URL.create("sqlite", database=str(path)),
            connect_args={"timeout": patience, "isolation_level": None},
            hide_parameters=True,
            max_overflow=-1,
        )
        event.listen(self._engine, "connect", _configure)
        # SQLite makes waiting writers poll, which starves some. Threads take turns here instead.
        self._turn = threading.Lock()
        self._failed_at: float | None = None
        self._migrate()
        with self.read() as tx:
            self.installation = tx.scalars(select(Installation.name)).one()

    @property
    def failing(self) -> bool:
        """Whether the last write from here failed, within the past minute."""
        return self._failed_at is not None and time.monotonic() - self._failed_at < 60

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        with self._transaction("BEGIN") as tx:
            yield tx

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """On disk by the time that the block ends."""
        if not self._turn.acquire(timeout=self._patience):
            raise DatabaseError(f"{self.path}: database is locked")
        try:
            with self._transaction("BEGIN IMMEDIATE") as tx:
                yield tx
            self._failed_at = None
        except DatabaseError:
            self._failed_at = time.monotonic()
            raise
        finally:
            self._turn.release()

    def back_up(self, target: Path) -> None:
        """Write a consistent copy while others go on working."""
        with self._errors(), closing(sqlite3.connect(self.path)) as source:
            source.execute("VACUUM INTO ?", [str(target)])

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Transaction]:
        with self._errors(), Transaction(self._engine, expire_on_commit=False) as tx:
            tx.connection().exec_driver_sql(begin)
            yield tx
            tx.commit()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except exc.IntegrityError:
            raise
        except (exc.DatabaseError, sqlite3.DatabaseError) as error:
            raise DatabaseError(f"{self.path}: {getattr(error, 'orig', error)}") from error

    def _migrate(self) -> None:
        with self.read() as tx:
            made = inspect(tx.connection()).has_table("alembic_version")
            found = tx.scalar(text("SELECT version_num FROM alembic_version")) if made else None
        if found and found > REVISION:
            raise DatabaseError(
                f"{self.path} has format {found}, from a newer fundusd; this one reads up to "
                f"{REVISION}. It was left untouched. Install the newer release again."
            )
        with self._errors(), self._engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        if found != REVISION:
            from alembic import command, config

            with self.write() as tx:
                settings = config.Config(attributes={"connection": tx.connection()})
                settings.set_main_option("script_location", "fundus_db:migrations")
                command.upgrade(settings, "head")


def _configure(connection: sqlite3.Connection, _: Any) -> None:
    connection.execute("PRAGMA synchronous=FULL")
    connection.execute("PRAGMA foreign_keys=ON")
    connection.execute("PRAGMA secure_delete=FAST")
