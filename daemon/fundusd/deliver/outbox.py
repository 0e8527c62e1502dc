"""One thread for each destination, which works through its deliveries."""

import threading
import time
from contextlib import ExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING

from pydicom.uid import generate_uid
from pynetdicom import evt

from fundus_db import deliveries
from fundus_db.database import LEASE_SECONDS, Database, DatabaseError
from fundus_db.tables import Delivery, DeliveryState
from fundusd.config import Destination
from fundusd.deliver import commitment
from fundusd.deliver.cstore import Form, Link, UnreachableError, connect, travel_seconds
from fundusd.logs import log, log_delivery
from fundusd.net.commitment import record_report
from fundusd.privacy import describe
from fundusd.processes.wakeup import POLL_SECONDS, Wakeup
from fundusd.store.spool import Spool

if TYPE_CHECKING:
    from fundusd.deliver.stow import WebLink

_BATCH = 30
_LINGER = 1.5
"""Seconds for which an association stays open for more, or for a commitment's report."""
_LONGEST_PAUSE = 15.0
"""Between calls to a destination that is down."""


class Outbox:
    """Sends one destination its deliveries, and backs off while it is down."""

    def __init__(
        self, ae_title: str, destination: Destination, spool: Spool, database: Database
    ) -> None:
        self.destination = destination
        self.trouble: str | None = None
        """Why the destination could not be reached when it was last called."""
        self._ae_title, self._spool, self._database = ae_title, spool, database
        self._wakeup, self._stop = Wakeup(), threading.Event()
        self._batch: list[Delivery] = []
        self._step_began = self._renewed = time.monotonic()
        self._pause = self._asked_to_wait = self._last_used = self._last_expiry = 0.0
        self._link: Link | WebLink | None = None
        self._open = ExitStack()
        self._forms, self._expecting = set[Form](), False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def stuck(self) -> bool:
        """Whether it has been at one step for longer than that step's time-outs allow."""
        return time.monotonic() - self._step_began > 3 * self.destination.timeout_seconds + 90

    def wake(self) -> None:
        """Have it look for deliveries now."""
        self._wakeup.wake()

    def connect_early(self) -> None:
        """Open an association while objects are being made, so that they need not wait for it."""
        if self._forms and not (self._link or self.trouble):
            self._expecting = True
            self.wake()

    def renew_lease(self) -> None:
        """Keep the batch in hand. Another thread calls it: this one may be waiting on a reply."""
        if (batch := list(self._batch)) and time.monotonic() - self._renewed > LEASE_SECONDS / 5:
            with suppress(DatabaseError):
                deliveries.renew(self._database, batch)
            self._renewed = time.monotonic()

    def stop(self) -> None:
        """Ask it to stop after the object that it is sending."""
        self._stop.set()
        self.wake()

    def join(self, deadline: float) -> None:
        """Wait until it has stopped, or until `deadline` on the monotonic clock."""
        self._thread.join(max(0, deadline - time.monotonic()))

    def _run(self) -> None:
        while not self._stop.is_set():
            self._step_began = self._renewed = time.monotonic()
            try:
                self._expire_commitments()
                self._batch = deliveries.claim(self._database, self.destination.name, _BATCH)
                expecting, self._expecting = self._expecting, False
                if self._batch:
                    self._send_batch()
                elif expecting:
                    # If this fails, so will the objects' own call, which says why.
                    with suppress(UnreachableError):
                        self._connect(self._forms)
                    self._last_used = time.monotonic()
                else:
                    quiet = time.monotonic() - self._last_used
                    if quiet > _LINGER:
                        self._disconnect()
                    # The first retries fall due within seconds.
                    self._wakeup.wait(1 if quiet < 2.5 or self.trouble else POLL_SECONDS)
            except DatabaseError as error:
                # The lease runs out, and the objects go again under the same UIDs.
                log.warning("queue out of reach", reason=str(error))
                self._stop.wait(1)
            except Exception as error:
                log.error("sending failed", destination=self.destination.name, **describe(error))
                self._disconnect()
                self._stop.wait(1)
            self._batch = []
            pause, self._asked_to_wait = max(self._pause, self._asked_to_wait), 0
            self._step_began = time.monotonic() + pause
            self._stop.wait(pause)
        self._disconnect()

    def _send_batch(self) -> None:
        forms = {delivery.id: form for delivery in self._batch if (form := self._form(delivery))}
        waiting = [delivery for delivery in self._batch if delivery.id in forms]
        if not waiting:
            return
        transaction, sent = generate_uid(None), dict[str, str]()
        link = None
        try:
            link = self._connect(set(forms.values()))
            while waiting:
                delivery, form = waiting[0], forms[waiting[0].id]
                if self._send(link, delivery, form, transaction):
                    sent[delivery.sop_instance_uid] = form.sop_class
                waiting.pop(0)
                self.trouble, self._pause = None, 0
                if link.broke or self._stop.is_set():
                    break
        except UnreachableError as error:
            self._disconnect()
            self.trouble, self._pause = str(error), min(2 * self._pause or 0.5, _LONGEST_PAUSE)
            self._asked_to_wait = error.wait
            log.warning("destination down", destination=self.destination.name, reason=self.trouble)
            # Where the connection broke under one object, that one may be to blame.
            tried = 1 if link else len(waiting)
            deliveries.postpone(self._database, waiting[:tried], self.trouble, _LONGEST_PAUSE)
            del waiting[:tried]
        if waiting:
            deliveries.give_back(self._database, waiting)
        if (
            sent
            and self.destination.commit
            and isinstance(link, Link)
            and (failure := commitment.ask(link, transaction, sent))
        ):
            log.warning("no commitment", destination=self.destination.name, reason=failure)
        self._last_used = time.monotonic()

    def _connect(self, forms: set[Form]) -> "Link | WebLink":
        """The link of the last batch, if it will do: opening one costs more than a report."""
        if self._link and not self._link.broke and all(map(self._link.accepts, forms)):
            return self._link
        self._disconnect()
        self._forms = forms
        if self.destination.url:
            from fundusd.deliver.stow import connect_web

            self._link = self._open.enter_context(connect_web(self.destination))
        else:
            offered = forms | ({commitment.COMMITMENT} if self.destination.commit else set())
            handlers = [(evt.EVT_N_EVENT_REPORT, partial(record_report, self._database))]
            self._link = self._open.enter_context(
                connect(self._ae_title, self.destination, offered, handlers)
            )
        return self._link

    def _disconnect(self) -> None:
        self._link = None
        self._open.close()

    def _expire_commitments(self) -> None:
        """Also where none is asked for any more, since some may have been under older settings."""
        name, seconds = self.destination.name, self.destination.commit_seconds
        if time.monotonic() - self._last_expiry > min(seconds, 30):
            self._last_expiry = time.monotonic()
            for delivery in deliveries.expire_commitments(self._database, name, seconds):
                log_delivery(delivery, delivery.state, delivery.reason)

    def _form(self, delivery: Delivery) -> Form | None:
        """None for one that had to be held."""
        reason = "the destination no longer takes this sender's photographs"
        if self.destination.serves(delivery.job.sender):
            reason = deliveries.DAMAGED
            with suppress(Exception):
                if not self._spool.damage(delivery.file, delivery.digest):
                    return Form.of(self._spool.root / delivery.file, delivery.kind)
        self._record(delivery, DeliveryState.HELD, reason)
        return None

    def _send(
        self, link: "Link | WebLink", delivery: Delivery, form: Form, transaction: str
    ) -> bool:
        """Whether the destination took it."""
        self._step_began = time.monotonic()
        if not link.accepts(form):
            syntax = f" as {form.syntaxes[0].name}" if form.is_original else ""
            reason = f"the destination does not accept {form.sop_class.name}{syntax}"
            self._record(delivery, DeliveryState.REFUSED, reason)
            return False
        if not deliveries.offer(self._database, delivery):
            return False
        try:
            path = self._spool.root / delivery.file
            self._step_began += travel_seconds(path)
            state, why = link.store(path, form)
        except UnreachableError:
            raise
        except Exception as error:
            state, why = DeliveryState.HELD, f"its file cannot be sent ({type(error).__name__})"
        self._record(delivery, state, why, transaction)
        return state is DeliveryState.SENT

    def _record(
        self, delivery: Delivery, state: DeliveryState, reason: str | None, transaction: str = ""
    ) -> None:
        if state is DeliveryState.PENDING:
            deliveries.postpone(self._database, [delivery], reason or "")
        else:
            asks = state is DeliveryState.SENT and self.destination.commit
            promise = (transaction, self.destination.commit_seconds) if asks else None
            deliveries.settle(self._database, delivery, state, reason, promise)
        log_delivery(delivery, state, reason)
