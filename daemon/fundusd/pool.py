"""Spreading files over processes, so that one which crashes or hangs costs only itself."""

import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from fundusd.errors import UnreadableError
from fundusd.limits import SECONDS
from fundusd.processes import CONTEXT, become_worker

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def spread(
    function: Callable[[Item], Answer],
    items: Iterable[Item],
    jobs: int | None,
    seconds: float = SECONDS,
) -> Iterator[tuple[Item, Answer | UnreadableError]]:
    """Answers come in the items' order, and only a few items are taken ahead."""
    jobs = jobs or len(os.sched_getaffinity(0))
    local, pools = threading.local(), list[ProcessPoolExecutor]()

    def run(item: Item) -> Answer | UnreadableError:
        # Each thread has a pool of one, so a death points at exactly one item.
        if not hasattr(local, "pool"):
            local.pool = ProcessPoolExecutor(1, CONTEXT, become_worker)
            pools.append(local.pool)
        pool: ProcessPoolExecutor = local.pool
        try:
            return pool.submit(_in_time, function, item, seconds).result()
        except UnreadableError as error:
            return error
        except BrokenProcessPool:
            del local.pool
            pools.remove(pool)
            pool.shutdown()
            return UnreadableError(f"reading it crashed, or took longer than {seconds:g} s")

    threads = ThreadPoolExecutor(jobs)
    ahead: deque[tuple[Item, Future[Answer | UnreadableError]]] = deque()
    try:
        for item in items:
            ahead.append((item, threads.submit(run, item)))
            if len(ahead) > 8 * jobs:
                first, future = ahead.popleft()
                yield first, future.result()
        for item, future in ahead:
            yield item, future.result()
    finally:
        threads.shutdown(cancel_futures=True)
        with ThreadPoolExecutor(jobs) as closers:
            closers.map(ProcessPoolExecutor.shutdown, pools)


def _in_time(function: Callable[[Item], Answer], item: Item, seconds: float) -> Answer:
    # Unhandled, the alarm ends the process even inside a decoder's own code.
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        return function(item)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
