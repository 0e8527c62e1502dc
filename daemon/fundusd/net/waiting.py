"""Waking pynetdicom's two threads when there is work, where it would have them poll.

Each association's threads sleep for a millisecond at a time, which delays every message and
costs 7 % of a core. Their `time.sleep` is replaced by a wait that ends when something comes.
"""

import queue
import select
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from pynetdicom import association as association_module
from pynetdicom import dul as dul_module

from fundusd.processes.wakeup import Wakeup

_POLL, _LONGEST = 0.001, 0.1
"""What pynetdicom asks for, and the longest that its timers then go unchecked."""


def wait_for_events(association: Any) -> None:
    """Call it once the association has its connection."""
    provider, messages = association.dul, association.dimse
    bell, news, stop = Wakeup(), threading.Event(), provider.stop_dul

    def wake_provider() -> None:
        if threading.current_thread() is not provider:
            bell.ring()

    _announce(provider.to_provider_queue, wake_provider)
    _announce(provider.to_user_queue, news.set)
    _announce(messages.msg_queue, news.set)

    def provider_waits() -> None:
        line = provider.socket.socket
        if line is None or provider.state_machine.current_state in ("Sta1", "Sta13"):
            time.sleep(_POLL)
        elif provider.to_provider_queue.empty() and not (
            hasattr(line, "pending") and line.pending()
        ):
            with suppress(OSError, ValueError):
                if bell in select.select([line, bell], [], [], _LONGEST)[0]:
                    bell.wait(0)

    def association_waits() -> None:
        # A thread that wants to send waits for this flag, and must not wait for the nap too.
        association._is_paused = True
        if messages.msg_queue.empty():
            news.wait(_LONGEST)
        news.clear()

    def next_message(block: bool = False) -> Any:
        # A reactor that wakes late must not take the answer that a sending thread waits for.
        return get(block) if block or association._reactor_checkpoint.is_set() else (None, None)

    def stop_at_once() -> Any:
        bell.ring()
        news.set()
        return stop()

    get = messages.get_msg
    provider.nap, provider.stop_dul = provider_waits, stop_at_once
    association.nap, messages.get_msg = association_waits, next_message


def store_on_arrival(association: Any) -> None:
    """Have the thread that read a file answer for it, which saves waking the other and back."""
    messages, timer = association.dimse.msg_queue, association.dul._idle_timer
    put, abort = messages.put, association._abort_blocking

    def abort_without_deadlock(block: bool = True) -> None:
        # It would wait for the reading thread to end, which may now be this one.
        abort(block and threading.current_thread() is not association.dul)

    def serve_or_put(item: Any) -> None:
        context_id, request = item
        if getattr(request, "_dataset_file", None) and association.is_established:
            # A slow disk is not the caller's silence.
            timer.stop()
            association._serve_request(request, context_id)
            timer.restart()
        else:
            put(item)

    messages.put, association._abort_blocking = serve_or_put, abort_without_deadlock


def _announce(waiting: queue.Queue[Any], signal: Callable[[], None]) -> None:
    put = waiting.put

    def put_and_signal(item: Any, block: bool = True, timeout: float | None = None) -> None:
        put(item, block, timeout)
        signal()

    waiting.put = put_and_signal  # type: ignore[method-assign]


def _sleep(seconds: float) -> None:
    nap = getattr(threading.current_thread(), "nap", None)
    if nap and seconds == _POLL:
        nap()
    else:
        time.sleep(min(seconds, 2 * _POLL))


for _module in (association_module, dul_module):
    vars(_module)["time"] = SimpleNamespace(sleep=_sleep)
