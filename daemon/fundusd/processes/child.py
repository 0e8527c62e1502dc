"""A child process that talks to its parent, is held to a time limit, and never outlives it."""

import fcntl
import multiprocessing
import os
import signal
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from fundusd.privacy import silence_libraries

START_SECONDS = 600
"""Children may start all at once on a slow machine, where a replacement would be no quicker."""
_CONTEXT = multiprocessing.get_context("spawn")


class ChildLostError(Exception):
    """A child died, or overran its time limit. The message says which."""


class Child:
    """A process that runs `target(pipe, *arguments)`. `role` names it in messages.

    The parent keeps the time, since no Python code runs in a child whose decoder hangs.
    """

    def __init__(self, role: str, target: Callable[..., None], *arguments: object) -> None:
        self._role = role
        self.pipe, far_end = _CONTEXT.Pipe()
        self.process = _CONTEXT.Process(
            target=_run, args=(target, far_end, *arguments), daemon=True
        )
        self.process.start()
        far_end.close()
        self.allow(START_SECONDS)

    def allow(self, seconds: float) -> None:
        """Start a new time limit, in place of the last."""
        self._seconds, self._deadline = seconds, time.monotonic() + seconds

    def receive(self, *, wait: bool = True) -> Any:
        """Return the child's next message, or None if it has none and `wait` is false.

        Raises `ChildLostError`, after which the child is to be ended.
        """
        try:
            if self.pipe.poll(max(0, self._deadline - time.monotonic()) if wait else 0):
                return self.pipe.recv()
        except (EOFError, OSError):
            self.process.join(1)
            code = self.process.exitcode or 0
            cause = signal.strsignal(-code) if code < 0 else f"exit {code}"
            raise ChildLostError(f"its {self._role} died ({cause})") from None
        if wait or time.monotonic() > self._deadline:
            raise ChildLostError(f"it took longer than {self._seconds:g} s")
        return None

    def end(self) -> None:
        """Kill the process, and wait until it has gone."""
        self.process.kill()
        self.process.join()
        self.pipe.close()


def use_one_thread() -> None:
    """Keep numpy and OpenCV to one thread. Call it before importing them."""
    os.environ.update(
        OPENBLAS_NUM_THREADS="1",
        OMP_NUM_THREADS="1",
        OPENCV_FOR_THREADS_NUM="1",
        OPENCV_LOG_LEVEL="OFF",
    )


def _run(target: Callable[..., None], pipe: Connection, *arguments: object) -> None:
    use_one_thread()
    silence_libraries()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to act on.
    parent = multiprocessing.parent_process()
    assert parent
    # The parent's death closes this pipe. That raises SIGIO, which ends the process even while
    # a decoder hangs.
    fcntl.fcntl(parent.sentinel, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(parent.sentinel, fcntl.F_SETFL, os.O_ASYNC)
    if parent.is_alive():
        target(pipe, *arguments)
