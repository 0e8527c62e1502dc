"""A whole queue, from one database into another."""

from contextlib import closing
from pathlib import Path

from sqlalchemy import delete, func, insert, select, text

from fundus_db.database import Database, DatabaseError, take_time
from fundus_db.tables import Installation, Job, Table, User


def is_empty(database: Database) -> bool:
    with database.read() as tx:
        return not any(tx.run(select(table).limit(1)).first() for table in (Job, User))


def back_up_queue(source: Database, file: Path) -> None:
    """Write a consistent copy as a new SQLite file, while others go on working."""
    if source.shared:
        with closing(Database(file)) as target:
            copy_queue(source, target)
    else:
        source.run_alone("VACUUM INTO ?", str(file))


def copy_queue(source: Database, target: Database) -> int:
    """As it stands at one moment, and all or nothing. Returns the number of jobs."""
    with source.read() as old, target.write() as new:
        if source.shared:
            old.run(text("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"))
        take_time(old)
        take_time(new)
        if not is_empty(target):
            raise DatabaseError(f"{target.name} already holds a queue. Give an empty database.")
        new.run(delete(Installation))
        for table in Table.metadata.sorted_tables:
            found = old.run(select(table).execution_options(yield_per=1000))
            for rows in found.mappings().partitions():
                new.connection.execute(insert(table), [*map(dict, rows)])
            if target.shared and "id" in table.c:
                counter = func.pg_get_serial_sequence(table.name, "id")
                new.run(select(func.setval(counter, func.max(table.c.id))))
        if target.shared:
            new.run(text("ANALYZE"))
        return int(new.run(select(func.count(Job.id))).scalar_one())
