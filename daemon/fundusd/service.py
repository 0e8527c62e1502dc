"""The daemon: starts the receiver, workers, outboxes and pages, and watches over them."""

import os
import signal
import threading
import time
from contextlib import ExitStack, suppress
from itertools import chain, repeat

from fundus_db import deliveries, queries
from fundus_db.database import LEASE_SECONDS, DatabaseError
from fundus_db.tables import LIVE, JobState
from fundusd import __version__
from fundusd.config import Settings
from fundusd.header import skip_value_checks
from fundusd.logs import log
from fundusd.processes.systemd import notify
from fundusd.receive.messages import Answered
from fundusd.receive.supervisor import ReceiverSupervisor
from fundusd.runner import Runner
from fundusd.store import retention
from fundusd.store.database import open_database
from fundusd.store.spool import Spool
from fundusd.web.metrics import Metrics
from fundusd.web.server import WebServer
from fundusd.web.site import Health, Site

_HOUSEKEEPING_SECONDS = 3600


def serve(settings: Settings) -> None:
    """Run until SIGTERM or SIGINT."""
    os.umask(0o077)
    skip_value_checks()
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    with ExitStack() as parts:
        Service(settings, parts, stop).run()
        notify("STOPPING=1")
        log.info("stopping")
    log.info("stopped")


class Service:
    """The daemon's main process. The receiver and each worker have a process of their own."""

    def __init__(self, settings: Settings, parts: ExitStack, stop: threading.Event) -> None:
        """Start each part, and leave it to `parts` to stop them in reverse."""
        self._settings, self._stop = settings, stop
        self._spool = spool = Spool(settings.storage.directory)
        parts.enter_context(spool.locked(shared=bool(settings.storage.database)))
        self._database = database = open_database(settings.storage, spool)
        parts.callback(database.close)
        self._backlog = 0
        self._ticked = self._worker_seen = time.monotonic()
        self._metrics = Metrics(settings, spool, database, lambda: self._runner.outboxes)
        deliveries.hold_strays(database, [d.name for d in settings.destinations])

        self._runner = Runner(settings, spool, database, self._metrics.count_verdict)
        parts.callback(self._runner.stop)
        self._receiver = ReceiverSupervisor(settings, self._on_answer)
        parts.callback(self._receiver.stop)
        while not (self._receiver.has_started() or stop.is_set()):
            self._runner.step(0.05)
        self._runner.wake_all()  # The receiver may have adopted files.
        site = Site(settings, spool, database, self._runner, self.health)
        parts.callback(WebServer(site, self._metrics.registry).stop)
        threading.Thread(target=self._keep_house, daemon=True).start()

    def run(self) -> None:
        """Report readiness once the workers have started, and supervise until told to stop."""
        while (
            self._runner.workers.ready < self._settings.analysis.workers and not self._stop.is_set()
        ):
            self._step()
        listen = self._settings.listen
        log.info(
            "ready",
            version=__version__,
            ae_title=listen.ae_title,
            host=listen.host,
            port=listen.port,
        )
        notify("READY=1")
        # Not sooner: the first notice would set the watchdog, which then cuts a slow start short.
        while not self._stop.is_set():
            if self._step():
                self._tell_systemd()

    def health(self) -> Health:
        """What is wrong just now, for `/health`, the pages and systemd."""
        receiver = self._receiver.status
        now, outboxes = time.monotonic(), self._runner.outboxes
        faults = {
            "the daemon's main loop is stuck": now - self._ticked > 60,
            "the receiver has stopped": receiver is None,
            "no worker is running": now - self._worker_seen > 60,
            **{f"sending to {o.destination.name} is stuck": o.stuck for o in outboxes},
        }
        troubles = {
            "the disk is nearly full, so new files are refused": receiver and not receiver.has_room,
            "the database is out of reach": self._database.failing
            or (receiver and receiver.database_failing),
            **{
                f"destination {s.destination.name} is down": s.trouble
                for s in self._runner.outboxes
            },
        }
        return Health(
            faults=[fault for fault in faults if faults[fault]],
            troubles=[trouble for trouble in troubles if troubles[trouble]],
            workers=self._runner.workers.ready,
            queued=self._backlog,
        )

    def _step(self) -> bool:
        """Supervise for a moment. Returns whether the checks of each second were due."""
        self._runner.step(0.5)
        if time.monotonic() - self._ticked < 1:
            return False
        self._ticked = time.monotonic()
        if self._runner.workers.ready or not self._settings.analysis.workers:
            self._worker_seen = self._ticked
        with suppress(DatabaseError):
            self._backlog = queries.count_jobs(self._database, JobState.QUEUED, LIVE)
        return True

    def _tell_systemd(self) -> None:
        health = self.health()
        # Silence makes systemd restart the daemon, which mends a fault but not a trouble.
        watchdog = "" if health.faults else "\nWATCHDOG=1"
        notify(f"STATUS={health.summary}{watchdog}")

    def _on_answer(self, answer: Answered) -> None:
        self._metrics.count_answer(answer.sender, answer.status)
        self._runner.wake()

    def _keep_house(self) -> None:
        keep_days = self._settings.storage.keep_days
        # The second round comes once the leases of an earlier daemon have run out.
        for pause in chain([0, 2 * LEASE_SECONDS], repeat(_HOUSEKEEPING_SECONDS)):
            if self._stop.wait(pause):
                return
            try:
                retention.sweep_results(self._database, self._spool)
                if keep_days and (
                    count := sum(retention.expire(self._database, self._spool, keep_days))
                ):
                    log.info("pruned", jobs=count)
            except (DatabaseError, OSError) as error:
                log.warning("housekeeping postponed", reason=str(error))
