"""`detect` over many files: here or on a cluster, with a journal or without."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from fundusd.analysis.records import UIDS, Record, bare_record
from fundusd.batch.task import Task
from fundusd.errors import UnreadableError, needing
from fundusd.processes.pool import spread

if TYPE_CHECKING:
    from fundusd.batch.journal import Journal


@contextmanager
def journal_at(path: Path | None, method: str, model: Path | None) -> Iterator["Journal | None"]:
    """Open the journal for this method and model, if there is a `path`."""
    if path is None:
        yield None
        return
    from fundusd.analysis.detectors import detector_for
    from fundusd.batch.journal import open_journal

    with open_journal(path, detector_for(method, model).model) as journal:
        yield journal


def run_task(task: Task) -> Record:
    """Analyse one file and write its outputs. Only the pool's processes import the detector."""
    from fundusd.batch.outputs import detect_file

    return detect_file(task)


def detect_all(
    tasks: Iterable[Task], jobs: int | None, cluster: str | None, journal: "Journal | None"
) -> Iterator[Record]:
    """Yield each task's record in order, from `jobs` processes or the Dask scheduler `cluster`."""
    known = journal.recall if journal else lambda _: None
    if cluster:
        with needing("cluster"):
            from fundusd.batch.cluster import spread_over_cluster
        answers = spread_over_cluster(cluster, run_task, tasks, known)
    else:
        answers = spread(run_task, tasks, jobs, known=known)
    for task, answer in answers:
        if isinstance(answer, UnreadableError):
            answer = bare_record(task.path, "error", str(answer), task.method, None)
            answer |= dict.fromkeys(UIDS)
        if journal:
            journal.keep(task, answer)
        yield answer
