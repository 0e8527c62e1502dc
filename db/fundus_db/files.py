"""What the queue knows of the files in the spool."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import func, select, text, update

from fundus_db import pruning
from fundus_db.database import Database
from fundus_db.tables import Damage, Job, Result, TidyFolder

_PAGE = 500


class StoredFile(NamedTuple):
    """A file that a job needs."""

    job_id: int
    name: str
    digest: str
    """Empty if none is known."""
    damage: str | None
    """Its job's."""


def stored_files(database: Database) -> Iterator[StoredFile]:
    """Give every photograph and object of the jobs that are not pruned, job by job."""
    last = 0
    while True:
        with database.read() as tx:
            kept = select(Job.id, Job.file, Job.digest, Job.damage).where(~Job.files_deleted)
            page = tx.run(kept.where(Job.id > last).order_by(Job.id).limit(_PAGE)).all()
            damage = {job.id: job.damage for job in page}
            made = select(Result.job_id, Result.objects).where(Result.job_id.in_(damage))
            objects = [
                StoredFile(job_id, one["file"], one.get("digest", ""), damage[job_id])
                for job_id, by_kind in tx.run(made)
                for one in by_kind.values()
            ]
        if not page:
            return
        yield from sorted([*(StoredFile(*job) for job in page), *objects], key=lambda f: f.job_id)
        last = page[-1].id


def count_stored_jobs(database: Database) -> int:
    """Count the jobs that have files."""
    with database.read() as tx:
        return int(tx.run(select(func.count()).where(~Job.files_deleted)).scalar_one())


def report_damage(database: Database, job_id: int, what: str) -> bool:
    """Put a job on the list for a person, since a file of it is bad. False if it was pruned."""
    with database.write() as tx:
        job = tx.locked_job(job_id)
        if not (job.files_deleted or job.damage):
            job.damage = Damage.FOUND
            tx.note(job_id, what)
        return not job.files_deleted


def clear_damage(database: Database, job_id: int) -> None:
    """Record that every file of a job has proved sound."""
    with database.write() as tx:
        tx.run(update(Job).where(Job.id == job_id), damage=None)


def forget_job(database: Database, job_id: int) -> None:
    """Prune a job in a copy of the queue, since it has been pruned in the queue itself."""
    with database.write() as tx:
        pruning.forget(tx.locked_job(job_id))


def photographs_under(database: Database, folder: str) -> dict[str, bool]:
    """For each job's file in a folder, whether it is to be deleted."""
    with database.read() as tx:
        inside = (Job.file > f"{folder}/") & (Job.file < f"{folder}0")
        return dict(tx.run(select(Job.file, Job.files_deleted).where(inside)).all())


def tokens_between(database: Database, first: int, last: int) -> dict[str, bool]:
    """The tokens of a range of jobs that made a result (true), or still may (false)."""
    with database.read() as tx:
        # In this order, an attempt that ends meanwhile is in one or both.
        held = tx.rows.scalars(select(Job.token).where(Job.id.between(first, last))).all()
        used = tx.rows.scalars(select(Result.token).where(Result.job_id.between(first, last)))
        return dict.fromkeys(filter(None, held), False) | dict.fromkeys(used, True)


def tidy_folders(database: Database) -> dict[str, int]:
    """The change time that each folder had when it was last found in order."""
    with database.read() as tx:
        return dict(tx.run(select(TidyFolder.name, TidyFolder.changed_ns)).all())


def mark_tidy(database: Database, folder: str, changed_ns: int) -> None:
    """Record that a folder need not be listed again until it changes."""
    with database.write() as tx:
        tx.lock(folder)
        tx.rows.merge(TidyFolder(name=folder, changed_ns=changed_ns))


def database_damage(database: Database, *, deep: bool) -> str | None:
    """Read a SQLite file through, and say what is wrong. `deep` compares its indexes too."""
    if database.shared:
        return None
    with database.read() as tx:
        verdict = tx.run(text(f"PRAGMA {'integrity' if deep else 'quick'}_check(1)")).scalar_one()
        if verdict != "ok":
            return str(verdict).splitlines()[-1]
        if deep and tx.run(text("PRAGMA foreign_key_check")).first():
            return "a row names a job that is not there"
        return None
