"""Spreading files over the workers of a Dask cluster, which see them under the same paths."""

import logging
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from dataclasses import replace

from distributed import Client, KilledWorker

from fundusd import __version__
from fundusd.analysis.records import Record
from fundusd.batch.inputs import Task, run_task
from fundusd.errors import UnreadableError, UsageError
from fundusd.limits import SECONDS
from fundusd.processes.pool import CRASHED, in_order

_PATIENCE = 30


def spread_over_cluster(
    address: str, tasks: Iterable[Task], known: Callable[[Task], Record | None]
) -> Iterator[tuple[Task, Record | UnreadableError]]:
    """Dask runs the tasks of a lost worker on another."""
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"No Dask scheduler answers at {address}: {error}") from None

    def start(task: Task) -> Callable[[], Record | UnreadableError]:
        paths = {
            name: path and path.absolute()
            for name in ("path", "stem", "model")
            for path in [getattr(task, name)]
        }
        future = client.submit(_run, replace(task, **paths), __version__, pure=False)

        def wait() -> Record | UnreadableError:
            try:
                return {**future.result(), "source": str(task.path)}
            except UnreadableError as error:
                return error
            except KilledWorker:
                return UnreadableError(CRASHED.format(SECONDS))
            except (CancelledError, ImportError, RuntimeError) as error:
                raise OSError(f"The cluster is gone, or lacks fundusd ({error})") from None

        return wait

    with client:
        try:
            client.wait_for_workers(1, _PATIENCE)
        except TimeoutError:
            raise UsageError(f"The scheduler at {address} has no worker.") from None
        yield from in_order(start, tasks, max(64, 8 * sum(client.nthreads().values())), known)


def _run(task: Task, version: str) -> Record:
    import cv2

    if version != __version__:
        raise UsageError(f"This is fundusd {version}, but a worker has {__version__}.")
    cv2.setNumThreads(1)
    # pydicom quotes headers, and the worker's log is not ours.
    logging.getLogger("pydicom").disabled = True
    warnings.filterwarnings("ignore", module="pydicom")
    # Nothing else stops a decoder that hangs. Dask starts the worker again.
    alarm = threading.Timer(SECONDS, os._exit, [1])
    alarm.start()
    try:
        return run_task(task)
    finally:
        alarm.cancel()
