"""Waking a thread or a process that waits for work."""

import select
import socket
from contextlib import suppress

POLL_SECONDS = 3
"""How often the idle look for work that comes without a wake-up: a command's, or another node's."""


class Wakeup:
    """Like an event, but it never blocks the waker, even if the waiter is killed while waiting."""

    def __init__(self) -> None:
        self._writer, self._reader = socket.socketpair()

    def wake(self) -> None:
        """End the current wait, or else the next."""
        with suppress(OSError):  # Full, so a wake-up is pending already; or closed.
            self._writer.send(b".", socket.MSG_DONTWAIT)

    def wait(self, seconds: float) -> None:
        """Sleep until woken, for `seconds` at most."""
        if select.select([self._reader], [], [], seconds)[0]:
            self._reader.recv(65536)

    def __del__(self) -> None:
        self._writer.close()
        self._reader.close()
