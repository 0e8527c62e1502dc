"""The workers and outboxes that drain a queue, for the daemon or for a replay without one."""

import time
from collections.abc import Callable

from fundus_db.database import Database
from fundusd.config import Settings
from fundusd.deliver.outbox import Outbox
from fundusd.store.spool import Spool
from fundusd.work.messages import Finished, ObjectsComing
from fundusd.work.supervisor import Workers

_GRACE_SECONDS = 10


class Runner:
    """Starts the second and third stages, and passes wake-ups to them and between them."""

    def __init__(
        self,
        settings: Settings,
        spool: Spool,
        database: Database,
        on_verdict: Callable[[Finished], None] = lambda job: None,
    ) -> None:
        self._on_verdict = on_verdict
        self.workers = Workers(settings, spool, database, self._on_message)
        title = settings.listen.ae_title
        self.outboxes = [Outbox(title, d, spool, database) for d in settings.destinations]

    def step(self, seconds: float) -> None:
        """Supervise the workers for `seconds` at most, and renew leases. Call it in a loop."""
        self.workers.supervise(seconds)
        for outbox in self.outboxes:
            outbox.renew_lease()

    def wake(self) -> None:
        """Wake those that have work when a file has been received."""
        self.workers.wake()
        for outbox in self.outboxes:
            if "original" in outbox.destination.send:
                outbox.wake()

    def wake_all(self) -> None:
        """Wake every worker and outbox."""
        self.workers.wake()
        self._wake_outboxes()

    def stop(self) -> None:
        """Stop them all, with some seconds to finish what they hold."""
        deadline = time.monotonic() + _GRACE_SECONDS
        for outbox in self.outboxes:
            outbox.stop()
        self.workers.stop(deadline)
        for outbox in self.outboxes:
            outbox.join(deadline)

    def _wake_outboxes(self) -> None:
        for outbox in self.outboxes:
            outbox.wake()

    def _on_message(self, message: ObjectsComing | Finished) -> None:
        match message:
            case ObjectsComing(names):
                for outbox in self.outboxes:
                    if outbox.destination.name in names:
                        outbox.connect_early()
            case Finished(live=live):
                self._wake_outboxes()
                if live:
                    self._on_verdict(message)
