"""Setting up a process that analyses photographs."""

import fcntl
import multiprocessing
import os
import signal
from collections.abc import Callable

from fundusd.privacy import silence_libraries
from fundusd.processes.interning import stop_interning_names

CONTEXT = multiprocessing.get_context("spawn")


class Child:
    """A process that runs `target` with the far end of `pipe`, and then the other arguments."""

    def __init__(self, target: Callable[..., None], *arguments: object) -> None:
        self.pipe, far_end = CONTEXT.Pipe()
        self.process = CONTEXT.Process(target=target, args=(far_end, *arguments), daemon=True)
        self.process.start()
        far_end.close()

    def end(self) -> None:
        self.process.kill()
        self.process.join()
        self.pipe.close()


def one_thread() -> None:
    """Call it before importing numpy or OpenCV, which read their settings once."""
    os.environ.update(
        OPENBLAS_NUM_THREADS="1",
        OMP_NUM_THREADS="1",
        OPENCV_FOR_THREADS_NUM="1",
        OPENCV_LOG_LEVEL="OFF",
    )


def become_worker() -> None:
    """Use one core, leave Ctrl-C to the parent, and never outlive it."""
    one_thread()
    silence_libraries()
    stop_interning_names()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if parent := multiprocessing.parent_process():
        # The parent's death closes this pipe. That raises SIGIO, which ends the process even
        # while a decoder hangs and no Python code can run.
        fcntl.fcntl(parent.sentinel, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(parent.sentinel, fcntl.F_SETFL, os.O_ASYNC)
        if not parent.is_alive():
            os._exit(1)
