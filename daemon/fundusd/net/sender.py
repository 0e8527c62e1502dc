"""One thread for each destination, which works through its deliveries."""

import threading
import time
from contextlib import suppress

from fundus_db import deliveries
from fundus_db.database import LEASE_SECONDS, Database, DatabaseError
from fundus_db.tables import Delivery, DeliveryState
from fundusd.bell import Bell
from fundusd.config import Destination
from fundusd.logs import log
from fundusd.net.store import Form, Link, UnreachableError, connect, travel_seconds
from fundusd.privacy import describe
from fundusd.spool import Spool

_BATCH = 30
_LONGEST_PAUSE = 15.0
"""Between calls to a destination that is down."""


class Sender:
    def __init__(
        self, ae_title: str, destination: Destination, spool: Spool, database: Database
    ) -> None:
        self.destination = destination
        self.trouble: str | None = None
        """Why the destination could not be reached when it was last called."""
        self._ae_title, self._spool, self._database = ae_title, spool, database
        self._bell, self._stop = Bell(), threading.Event()
        self._batch: list[Delivery] = []
        self._stepped = self._renewed = time.monotonic()
        self._pause = 0.0
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def stuck(self) -> bool:
        """Whether it has been at one step for longer than that step's time-outs allow."""
        return time.monotonic() - self._stepped > 3 * self.destination.timeout_seconds + 90

    def wake(self) -> None:
        self._bell.ring()

    def keep_lease(self) -> None:
        """For another thread to call, since this one may be waiting on the destination."""
        if (batch := list(self._batch)) and time.monotonic() - self._renewed > LEASE_SECONDS / 5:
            with suppress(DatabaseError):
                deliveries.renew(self._database, batch)
            self._renewed = time.monotonic()

    def stop(self) -> None:
        self._stop.set()
        self.wake()

    def join(self, deadline: float) -> None:
        self._thread.join(max(0, deadline - time.monotonic()))

    def _run(self) -> None:
        while not self._stop.is_set():
            self._stepped = self._renewed = time.monotonic()
            try:
                self._batch = deliveries.claim(self._database, self.destination.name, _BATCH)
                if self._batch:
                    self._send_batch()
                else:
                    self._bell.wait(1)
            except DatabaseError as error:
                # The lease runs out, and the objects go again under the same UIDs.
                log.warning("queue out of reach", reason=str(error))
                self._stop.wait(1)
            except Exception as error:
                log.error("sending failed", destination=self.destination.name, **describe(error))
                self._stop.wait(1)
            self._batch = []
            self._stop.wait(self._pause)

    def _send_batch(self) -> None:
        forms = {delivery.id: form for delivery in self._batch if (form := self._form(delivery))}
        waiting = [delivery for delivery in self._batch if delivery.id in forms]
        if not waiting:
            return
        try:
            with connect(self._ae_title, self.destination, forms.values()) as link:
                self.trouble, self._pause = None, 0
                while waiting:
                    delivery = waiting.pop(0)
                    self._send(link, delivery, forms[delivery.id])
                    if link.broke or self._stop.is_set():
                        break
        except UnreachableError as error:
            self.trouble, self._pause = str(error), min(2 * self._pause or 0.5, _LONGEST_PAUSE)
            log.warning("destination down", destination=self.destination.name, reason=self.trouble)
            deliveries.postpone(self._database, waiting, self.trouble, _LONGEST_PAUSE)
        else:
            if waiting:
                deliveries.give_back(self._database, waiting)

    def _form(self, delivery: Delivery) -> Form | None:
        """None for one that had to be held."""
        reason = "the destination no longer takes this sender's photographs"
        if self.destination.serves(delivery.job.sender):
            try:
                return Form.of(self._spool.root / delivery.file, delivery.kind)
            except Exception:
                reason = "its file is missing from the spool, or damaged"
        self._record(delivery, DeliveryState.HELD, reason)
        return None

    def _send(self, link: Link, delivery: Delivery, form: Form) -> None:
        self._stepped = time.monotonic()
        if not link.accepts(form):
            syntax = f" as {form.syntaxes[0].name}" if form.as_it_is else ""
            reason = f"the destination does not accept {form.sop_class.name}{syntax}"
            self._record(delivery, DeliveryState.REFUSED, reason)
        elif deliveries.offer(self._database, delivery):
            try:
                path = self._spool.root / delivery.file
                self._stepped += travel_seconds(path)
                answer = link.store(path, form)
            except Exception as error:
                answer = DeliveryState.HELD, f"its file cannot be sent ({type(error).__name__})"
            self._record(delivery, *answer)

    def _record(self, delivery: Delivery, state: DeliveryState, reason: str | None) -> None:
        if state is DeliveryState.PENDING:
            deliveries.postpone(self._database, [delivery], reason or "")
        else:
            deliveries.settle(self._database, delivery, state, reason)
        say = log.info if state is DeliveryState.SENT else log.warning
        say(
            state,
            job=delivery.job_id,
            destination=delivery.destination,
            object=delivery.kind,
            reason=reason,
        )
