"""What differs between SQLite and PostgreSQL."""

import sqlite3
from pathlib import Path
from typing import Any

from pydantic_core import to_json
from sqlalchemy import URL, Double, Engine, create_engine, event, make_url
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

_FROZEN_MILLISECONDS = 4000
"""A node that stops in the middle of a transaction loses its locks after this long."""


class _Now(FunctionElement[float]):
    type = Double()
    inherit_cache = True


@compiles(_Now, "sqlite")
def _sqlite_now(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400)"


@compiles(_Now, "postgresql")
def _postgresql_now(*_: Any, **__: Any) -> str:
    return "date_part('epoch', statement_timestamp())"


NOW = _Now()
"""The time by the database's clock, so that all who share it agree on when a lease ends."""


def _json(value: Any) -> str:
    """Encode JSON. The standard library is several times slower on a result's many floats."""
    return to_json(value).decode()


def sqlite_engine(path: Path, timeout: float) -> Engine:
    """Connect to a file, with durable commits. A lock is awaited `timeout` seconds."""
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"timeout": timeout, "isolation_level": None},
        hide_parameters=True,
        json_serializer=_json,
        max_overflow=-1,
        # A connection forgets its pages when another writes, so the last one used is the quickest.
        pool_use_lifo=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: Any) -> None:
        for setting in ("synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
            connection.execute(f"PRAGMA {setting}")

    return engine


def postgresql_engine(url: str, timeout: float) -> Engine:
    """Connect to a server, with durable commits. A lock is awaited `timeout` seconds."""
    milliseconds = round(1000 * timeout)
    engine = create_engine(
        make_url(url).set(drivername="postgresql+psycopg"),
        connect_args={
            "connect_timeout": max(2, round(timeout)),
            "client_encoding": "utf8",
            "tcp_user_timeout": 3 * milliseconds,
            "keepalives_idle": 15,
        },
        hide_parameters=True,
        json_serializer=_json,
        pool_size=3,
        pool_timeout=timeout,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        connection.execute(
            f"SET lock_timeout = {milliseconds};"
            f"SET idle_in_transaction_session_timeout = {_FROZEN_MILLISECONDS};"
            "SET default_transaction_isolation = 'read committed';"
            # A sender is told "stored" on the strength of a commit.
            "SELECT set_config('synchronous_commit', 'on', false)"
            " WHERE current_setting('synchronous_commit') = 'off'"
        )
        connection.commit()

    return engine
