"""Spreading files over processes, so that one which crashes or hangs costs only itself."""

import os
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from queue import LifoQueue
from typing import TypeVar

from fundusd.errors import UnreadableError
from fundusd.limits import SECONDS
from fundusd.processes import CONTEXT, become_worker

Item = TypeVar("Item")
Answer = TypeVar("Answer")
CRASHED = "reading it crashed, or took longer than {:g} s"


class Pool:
    """Each process is a pool of one, so a death points at exactly one item. None starts unasked."""

    def __init__(self, size: int, seconds: float = SECONDS) -> None:
        self._size, self._seconds = size, seconds
        self._idle = LifoQueue[ProcessPoolExecutor | None]()
        for _ in range(size):
            self._idle.put(None)

    def run(self, function: Callable[[Item], Answer], item: Item) -> Answer | UnreadableError:
        """For any thread to call."""
        process = self._idle.get()
        try:
            process = process or ProcessPoolExecutor(1, CONTEXT, become_worker)
            return process.submit(_in_time, function, item, self._seconds).result()
        except UnreadableError as error:
            return error
        except BrokenProcessPool:
            process = None
            return UnreadableError(CRASHED.format(self._seconds))
        finally:
            self._idle.put(process)

    def close(self) -> None:
        with ThreadPoolExecutor(self._size) as closers:
            processes = filter(None, [self._idle.get() for _ in range(self._size)])
            closers.map(ProcessPoolExecutor.shutdown, processes)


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


def _in_time(function: Callable[[Item], Answer], item: Item, seconds: float) -> Answer:
    # Unhandled, the alarm ends the process even inside a decoder's own code.
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        return function(item)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
