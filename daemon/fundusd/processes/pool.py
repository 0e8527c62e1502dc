"""Spreading files over processes, so that one which crashes or hangs costs only itself."""

import os
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import LifoQueue
from typing import TypeVar

from fundusd.errors import UnreadableError
from fundusd.limits import SECONDS
from fundusd.processes.child import Child, become_worker

Item = TypeVar("Item")
Answer = TypeVar("Answer")
CRASHED = "reading it crashed, or took longer than {:g} s"


class Pool:
    """A process has one item at a time, so its death points at that one. None starts unasked."""

    def __init__(self, size: int, seconds: float = SECONDS) -> None:
        self._size, self._seconds = size, seconds
        self._idle = LifoQueue[Child | None]()
        for _ in range(size):
            self._idle.put(None)

    def run(self, function: Callable[[Item], Answer], item: Item) -> Answer | UnreadableError:
        """For any thread to call."""
        child = self._idle.get()
        try:
            if not (child and child.process.is_alive()):
                child = Child(_answer, self._seconds)
            try:
                child.pipe.send((function, item))
                answer: Answer | Exception = child.pipe.recv()
            except (EOFError, OSError):
                child.end()
                answer = UnreadableError(CRASHED.format(self._seconds))
        finally:
            self._idle.put(child)
        if isinstance(answer, Exception) and not isinstance(answer, UnreadableError):
            raise answer
        return answer

    def close(self) -> None:
        for child in filter(None, [self._idle.get() for _ in range(self._size)]):
            child.end()


def spread(
    function: Callable[[Item], Answer],
    items: Iterable[Item],
    jobs: int | None,
    seconds: float = SECONDS,
    known: Callable[[Item], Answer | None] = lambda _: None,
) -> Iterator[tuple[Item, Answer | UnreadableError]]:
    jobs = jobs or len(os.sched_getaffinity(0))
    pool, threads = Pool(jobs, seconds), ThreadPoolExecutor(jobs)
    try:
        yield from in_order(
            lambda item: threads.submit(pool.run, function, item).result, items, 8 * jobs, known
        )
    finally:
        threads.shutdown(cancel_futures=True)
        pool.close()


def in_order(
    start: Callable[[Item], Callable[[], Answer | UnreadableError]],
    items: Iterable[Item],
    ahead: int,
    known: Callable[[Item], Answer | None],
) -> Iterator[tuple[Item, Answer | UnreadableError]]:
    """Answers in the items' order, with only so many started `ahead`, and none that is `known`.

    `start` gives the function that waits for an item's answer.
    """
    started: deque[tuple[Item, Callable[[], Answer | UnreadableError]]] = deque()

    def begin(item: Item) -> Callable[[], Answer | UnreadableError]:
        answer = known(item)
        return start(item) if answer is None else lambda: answer

    for item in items:
        started.append((item, begin(item)))
        if len(started) > ahead:
            first, wait = started.popleft()
            yield first, wait()
    for item, wait in started:
        yield item, wait()


def _answer(parent: Connection, seconds: float) -> None:
    become_worker()
    with suppress(EOFError, ConnectionError):
        while True:
            function, item = parent.recv()
            # Unhandled, the alarm ends the process even inside a decoder's own code.
            signal.setitimer(signal.ITIMER_REAL, seconds)
            try:
                answer = function(item)
            except Exception as error:
                answer = error
            signal.setitimer(signal.ITIMER_REAL, 0)
            parent.send(answer)
