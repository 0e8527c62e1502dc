"""Waking a thread or a process that waits for work."""

import select
import socket
from contextlib import suppress

POLL_SECONDS = 3
"""How often the idle look for work that rings no bell: a command's, or another node's."""


class Wakeup:
    """Ringing never blocks, and unlike a lock it is safe to be killed while waiting."""

    def __init__(self) -> None:
        self._button, self._gong = socket.socketpair()

    def ring(self) -> None:
        with suppress(OSError):  # Full, so it is ringing already; or closed.
            self._button.send(b".", socket.MSG_DONTWAIT)

    def wait(self, seconds: float) -> int:
        """How often it has rung since the last wait."""
        return len(self._gong.recv(65536)) if select.select([self._gong], [], [], seconds)[0] else 0

    def fileno(self) -> int:
        return self._gong.fileno()

    def __del__(self) -> None:
        self.close()

    def close(self) -> None:
        self._button.close()
        self._gong.close()
