"""Keeping the receiver's process alive."""

import threading
from collections.abc import Callable
from multiprocessing.connection import Connection

from fundusd.config import Settings
from fundusd.logs import log
from fundusd.processes.child import Child, ChildLostError
from fundusd.receive.messages import Answered, Listening

_SILENT_SECONDS = 60
"""A receiver that says nothing for this long is stuck."""
_START_SECONDS = 86400
"""It first looks through the whole spool, which a replacement would only begin again."""
_GRACE_SECONDS = 5


def _receive(parent: Connection, settings: Settings) -> None:
    # Imported only now that the child has told numpy, which pydicom loads, to start no threads.
    from fundusd.receive.process import receive

    receive(parent, settings)


class ReceiverSupervisor:
    """Starts the receiver, and starts it again whenever it dies or hangs."""

    def __init__(self, settings: Settings, on_answer: Callable[[Answered], None]) -> None:
        """`on_answer` is called for each C-STORE, in the supervisor's own thread."""
        self._settings, self._on_answer = settings, on_answer
        self.status: Listening | None = None
        """None while nothing listens."""
        self._started, self._stop = False, threading.Event()
        self._failure: Exception | None = None
        self._child = self._start()
        self._thread = threading.Thread(target=self._supervise, daemon=True)
        self._thread.start()

    def has_started(self) -> bool:
        """Whether the first receiver has begun to listen. Raises the reason if it never will."""
        if self._failure:
            raise self._failure
        return self._started

    def stop(self) -> None:
        """Stop the receiver. A file that it has not yet acknowledged stays with its sender."""
        self._stop.set()
        self._child.process.terminate()
        self._thread.join(_GRACE_SECONDS)
        self._child.process.kill()

    def _start(self) -> Child:
        child = Child("process", _receive, self._settings)
        child.allow(_START_SECONDS)
        return child

    def _supervise(self) -> None:
        while True:
            error = self._relay_messages()
            self.status = None
            self._child.end()
            if not self._started:
                lost = isinstance(error, ChildLostError)
                self._failure = OSError(f"The receiver cannot start: {error}") if lost else error
                return
            if not self._stop.is_set():
                log.error("receiver lost", reason=str(error))
            if self._stop.wait(1):
                return
            self._child = self._start()

    def _relay_messages(self) -> Exception:
        """Returns what ended the receiver."""
        try:
            while True:
                match message := self._child.receive():
                    case Answered():
                        self._on_answer(message)
                    case Listening():
                        self._child.allow(_SILENT_SECONDS)
                        self.status, self._started = message, True
                    case Exception():
                        return message
        except ChildLostError as lost:
            return lost
