"""A whole queue, from one database into another."""

from contextlib import closing
from pathlib import Path

from sqlalchemy import delete, func, insert, select, text, update

from fundus_db.database import Database, DatabaseError
from fundus_db.tables import (
    Delivery,
    DeliveryState,
    Installation,
    Job,
    JobState,
    Login,
    Table,
    TidyFolder,
    User,
)


def is_empty(database: Database) -> bool:
    """Whether it has neither a job nor a user."""
    with database.read() as tx:
        return not any(tx.run(select(table).limit(1)).first() for table in (Job, User))


def rename_installation(database: Database, name: str) -> None:
    """Make an empty queue the successor of a lost one, so that it derives the same UIDs."""
    with database.write() as tx:
        tx.run(update(Installation), name=name)
    database.installation = name


def prepare_restored(database: Database) -> None:
    """Allow for what happened after a backup was taken, of which it knows nothing."""
    unfinished = Job.state.in_([JobState.QUEUED, JobState.RUNNING])
    with database.write() as tx:
        tx.run(delete(TidyFolder))
        tx.run(delete(Login))
        tx.run(update(Job).where(unfinished), recovered=True)
        tx.run(update(Delivery).where(Delivery.state == DeliveryState.PENDING), offered=True)


def back_up_queue(source: Database, file: Path) -> None:
    """Write a consistent copy as a new SQLite file, while others go on working."""
    if source.shared:
        with closing(Database(file)) as target:
            copy_queue(source, target)
    else:
        source.run_outside_transaction("VACUUM INTO ?", str(file))


def copy_queue(source: Database, target: Database) -> int:
    """Copy a queue as it stands at one moment, all or nothing. Returns the number of jobs."""
    with source.read() as old, target.write() as new:
        if source.shared:
            old.run(text("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"))
        old.disable_idle_timeout()
        new.disable_idle_timeout()
        if not is_empty(target):
            raise DatabaseError(f"{target.name} already holds a queue. Give an empty database.")
        for table in Table.metadata.sorted_tables:
            new.run(delete(table))
            found = old.run(select(table).execution_options(yield_per=1000))
            for rows in found.mappings().partitions():
                new.run_many(insert(table), [*map(dict, rows)])
            if target.shared and "id" in table.c:
                counter = func.pg_get_serial_sequence(table.name, "id")
                new.run(select(func.setval(counter, func.max(table.c.id))))
        if target.shared:
            new.run(text("ANALYZE"))
        return int(new.run(select(func.count(Job.id))).scalar_one())
