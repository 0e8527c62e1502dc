"""Who changed or exported what."""

from collections.abc import Collection, Iterator

from sqlalchemy import exists, insert, literal, literal_column, select, update

from fundus_db.database import Database
from fundus_db.engines import NOW
from fundus_db.tables import Command, Event, Job

_TO_LOG = Command.logged.is_(literal_column("FALSE"))


def add_command(database: Database, user: str, text: str) -> None:
    """Record that a user ran a command."""
    with database.write() as tx:
        tx.run(insert(Command).values(at=NOW, user_name=user, text=text))


def note_jobs(database: Database, ids: Collection[int], text: str, *, once: bool = False) -> None:
    """Add a line to these jobs' histories; with `once`, only where it is not there already."""
    lines = select(Job.id, NOW, literal(text)).where(Job.id.in_(ids))
    if once:
        lines = lines.where(~exists().where(Event.job_id == Job.id, Event.text == text))
    with database.write() as tx:
        tx.run(insert(Event).from_select(["job_id", "at", "text"], lines))


def commands(database: Database, limit: int | None) -> list[Command]:
    """The recorded commands, the newest first."""
    with database.read() as tx:
        return list(tx.rows.scalars(select(Command).order_by(Command.id.desc()).limit(limit)))


def commands_to_log(database: Database) -> Iterator[Command]:
    """Give the commands that no daemon has logged, and then mark them as logged."""
    with database.read() as tx:
        found = tx.rows.scalars(
            select(Command).where(_TO_LOG).order_by(Command.id).limit(500)
        ).all()
    yield from found
    if found:
        with database.write() as tx:
            tx.run(update(Command).where(Command.id.in_([one.id for one in found])), logged=True)
