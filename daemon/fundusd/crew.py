"""The workers and senders that drain a queue, for the daemon or for a replay without one."""

import time
from collections.abc import Callable

from fundus_db.database import Database
from fundusd.config import Settings
from fundusd.net.sender import Sender
from fundusd.news import BoundFor, Finished
from fundusd.spool import Spool
from fundusd.workers import Workers

_GRACE_SECONDS = 10


class Crew:
    def __init__(
        self,
        settings: Settings,
        spool: Spool,
        database: Database,
        on_verdict: Callable[[str, str], None] = lambda sender, verdict: None,
    ) -> None:
        self._on_verdict = on_verdict
        self.workers = Workers(settings, spool, database, self._on_news)
        title = settings.listen.ae_title
        self.senders = [Sender(title, d, spool, database) for d in settings.destinations]

    def step(self, seconds: float) -> None:
        """Call this over and over. It waits for news, `seconds` at most."""
        self.workers.supervise(seconds)
        for sender in self.senders:
            sender.keep_lease()

    def wake(self) -> None:
        """A file has come."""
        self.workers.wake()
        for sender in self.senders:
            if "original" in sender.destination.send:
                sender.wake()

    def wake_all(self) -> None:
        self.workers.wake()
        self._wake_senders()

    def stop(self) -> None:
        deadline = time.monotonic() + _GRACE_SECONDS
        for sender in self.senders:
            sender.stop()
        self.workers.stop(deadline)
        for sender in self.senders:
            sender.join(deadline)

    def _wake_senders(self) -> None:
        for sender in self.senders:
            sender.wake()

    def _on_news(self, news: BoundFor | Finished) -> None:
        match news:
            case BoundFor(names):
                for sender in self.senders:
                    if sender.destination.name in names:
                        sender.expect()
            case Finished(label, verdict, live):
                self._wake_senders()
                if live:
                    self._on_verdict(label, verdict)
