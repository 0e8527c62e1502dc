"""Which callers get one of the receiver's places, so that no address can shut out the others."""

import socket
import threading
from collections import Counter
from contextlib import suppress

from fundusd.limits import ASSOCIATIONS, SPARE_ASSOCIATIONS, SPARE_FOR_AN_ADDRESS, WAITING_CALLERS
from fundusd.logs import log

Caller = tuple[str, int]
"""An address and a port."""


class Places:
    """A connection waits until its request is whole, and then holds a place until it is closed."""

    def __init__(self) -> None:
        self._waiting: dict[Caller, socket.socket] = {}
        self._held: dict[Caller, socket.socket] = {}
        self._lock = threading.Lock()

    def wait(self, caller: Caller, connection: socket.socket) -> None:
        """Note a new connection. If too many wait, end the oldest from the address with most."""
        with self._lock:
            self._waiting = _still_open(self._waiting) | {caller: connection}
            if len(self._waiting) > WAITING_CALLERS:
                ((busiest, _),) = Counter(address for address, _ in self._waiting).most_common(1)
                oldest = next(one for one in self._waiting if one[0] == busiest)
                reason = "too many of its connections have not finished their requests"
                log.warning("caller refused", address=busiest, reason=reason)
                with suppress(OSError):
                    # Beneath TLS, whose state belongs to the thread that is reading.
                    socket.socket.shutdown(self._waiting.pop(oldest), socket.SHUT_RDWR)

    def take(self, caller: Caller) -> bool:
        """Give a waiting caller a place, if there is one. Spare ones are for quiet addresses."""
        with self._lock:
            self._held = _still_open(self._held)
            is_quiet = sum(address == caller[0] for address, _ in self._held) < SPARE_FOR_AN_ADDRESS
            has_room = len(self._held) < ASSOCIATIONS + is_quiet * SPARE_ASSOCIATIONS
            if has_room and caller in self._waiting:
                self._held[caller] = self._waiting.pop(caller)
                return True
            return False


def _still_open(connections: dict[Caller, socket.socket]) -> dict[Caller, socket.socket]:
    return {caller: one for caller, one in connections.items() if one.fileno() >= 0}
