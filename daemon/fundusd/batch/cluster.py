"""Spreading files over the workers of a Dask cluster, which see them under the same paths."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from dataclasses import replace
from functools import cache

from distributed import Client, KilledWorker

from fundusd import __version__
from fundusd.analysis.records import Record
from fundusd.batch.task import Task
from fundusd.errors import UnreadableError, UsageError
from fundusd.limits import SECONDS
from fundusd.processes.pool import CRASHED, Pool, in_order

_PATIENCE = 30


def spread_over_cluster(
    address: str,
    function: Callable[[Task], Record],
    tasks: Iterable[Task],
    known: Callable[[Task], Record | None],
) -> Iterator[tuple[Task, Record | UnreadableError]]:
    """Do as `pool.spread` does, on a cluster. Dask runs a lost worker's tasks on another."""
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"No Dask scheduler answers at {address}: {error}") from None

    folder = os.getcwd()

    def start(task: Task) -> Callable[[], Record | UnreadableError]:
        absolute = replace(
            task,
            path=os.path.join(folder, task.path),
            stem=task.stem and os.path.join(folder, task.stem),
            model=task.model and task.model.absolute(),
        )
        future = client.submit(_run, function, absolute, __version__, pure=False)

        def wait() -> Record | UnreadableError:
            try:
                answer: Record | UnreadableError = future.result()
            except KilledWorker:
                return UnreadableError(CRASHED.format(SECONDS))
            except (CancelledError, ImportError, RuntimeError) as error:
                raise OSError(f"The cluster is gone, or lacks fundusd ({error})") from None
            return answer | {"source": task.path} if isinstance(answer, dict) else answer

        return wait

    with client:
        try:
            client.wait_for_workers(1, _PATIENCE)
        except TimeoutError:
            raise UsageError(f"The scheduler at {address} has no worker.") from None
        yield from in_order(start, tasks, max(64, 8 * sum(client.nthreads().values())), known)


def _run(function: Callable[[Task], Record], task: Task, version: str) -> Record | UnreadableError:
    if version != __version__:
        raise UsageError(f"This is fundusd {version}, but a worker has {__version__}.")
    return _pool(threading.get_ident()).run(function, task)


@cache
def _pool(thread: int) -> Pool:
    """A process for each of a Dask worker's threads, so that a bad file costs only itself."""
    # A daemonic process may start no other, lest it be orphaned. Ours end with their parent.
    multiprocessing.current_process().daemon = False
    return Pool(1)
