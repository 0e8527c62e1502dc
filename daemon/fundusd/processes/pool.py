"""Spreading files over processes, so that one which crashes or hangs costs only itself."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import LifoQueue
from typing import TypeVar

from fundusd.errors import UnreadableError
from fundusd.limits import SECONDS
from fundusd.processes.child import Child, ChildLostError

Item = TypeVar("Item")
Answer = TypeVar("Answer")
CRASHED = "reading it crashed, or took longer than {:g} s"


class Pool:
    """Up to `size` processes, which start lazily and get `seconds` for an item.

    Each has one item at a time, so its death points at that one.
    """

    def __init__(self, size: int, seconds: float = SECONDS) -> None:
        self._size, self._seconds = size, seconds
        self._idle = LifoQueue[Child | None]()
        for _ in range(size):
            self._idle.put(None)

    def run(self, function: Callable[[Item], Answer], item: Item) -> Answer | UnreadableError:
        """Call `function(item)` in a free process. Any thread may do so.

        An `UnreadableError` is returned, also for a crash or a hang. Other errors are raised.
        """
        child = self._idle.get()
        try:
            starting = not (child and child.process.is_alive())
            if starting or child is None:
                child = Child("process", _answer)
            try:
                if starting:
                    child.receive()
                child.pipe.send((function, item))
                child.allow(self._seconds)
                answer: Answer | Exception = child.receive()
            except (ChildLostError, OSError):
                child.end()
                answer = UnreadableError(CRASHED.format(self._seconds))
        finally:
            self._idle.put(child)
        if isinstance(answer, Exception) and not isinstance(answer, UnreadableError):
            raise answer
        return answer

    def close(self) -> None:
        """End the processes, once each has answered."""
        for child in filter(None, [self._idle.get() for _ in range(self._size)]):
            child.end()


def spread(
    function: Callable[[Item], Answer],
    items: Iterable[Item],
    jobs: int | None,
    seconds: float = SECONDS,
    known: Callable[[Item], Answer | None] = lambda _: None,
) -> Iterator[tuple[Item, Answer | UnreadableError]]:
    """Yield each item with `function`'s answer, in order, from a pool of `jobs` processes."""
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
    """Yield each item with its answer, in order, keeping at most `ahead` more under way.

    `start` begins an item, and returns a function that waits for its answer. An item whose answer
    is `known` is not started.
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


def _answer(parent: Connection) -> None:
    with suppress(EOFError, ConnectionError):
        parent.send("started")  # Starting is not counted against the first item's time.
        while True:
            function, item = parent.recv()
            try:
                answer = function(item)
            except Exception as error:
                answer = error
            parent.send(answer)
