"""The workers and outboxes that drain a queue, for the daemon or for a replay without one."""

import time
from collections.abc import Callable

from fundus_db.database import Database
from fundusd.config import Settings
from fundusd.deliver.outbox import Outbox
from fundusd.store.spool import Spool
from fundusd.work.messages import BoundFor, Finished
from fundusd.work.supervisor import Workers

_GRACE_SECONDS = 10


class Runner:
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
        self.outboxes = [Outbox(title, d, spool, database) for d in settings.destinations]

    def step(self, seconds: float) -> None:
        """Call this over and over. It waits for news, `seconds` at most."""
        self.workers.supervise(seconds)
        for outbox in self.outboxes:
            outbox.keep_lease()

    def wake(self) -> None:
        """A file has come."""
        self.workers.wake()
        for outbox in self.outboxes:
            if "original" in outbox.destination.send:
                outbox.wake()

    def wake_all(self) -> None:
        self.workers.wake()
        self._wake_outboxes()

    def stop(self) -> None:
        deadline = time.monotonic() + _GRACE_SECONDS
        for outbox in self.outboxes:
            outbox.stop()
        self.workers.stop(deadline)
        for outbox in self.outboxes:
            outbox.join(deadline)

    def _wake_outboxes(self) -> None:
        for outbox in self.outboxes:
            outbox.wake()

    def _on_news(self, news: BoundFor | Finished) -> None:
        match news:
            case BoundFor(names):
                for outbox in self.outboxes:
                    if outbox.destination.name in names:
                        outbox.expect()
            case Finished(label, verdict, live):
                self._wake_outboxes()
                if live:
                    self._on_verdict(label, verdict)
