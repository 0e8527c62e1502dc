"""The daemon: starts the receiver, workers, outboxes and pages, and watches over them."""

import os
import signal
import threading
from contextlib import ExitStack

from fundus_db import clock, deliveries
from fundusd import __version__
from fundusd.admin.catch_up import CatchUp
from fundusd.admin.housekeeping import Housekeeping
from fundusd.admin.monitor import Monitor
from fundusd.config import Settings
from fundusd.header import skip_value_checks
from fundusd.logs import log
from fundusd.processes.systemd import notify
from fundusd.receive.messages import Answered
from fundusd.receive.supervisor import ReceiverSupervisor
from fundusd.runner import Runner
from fundusd.store.database import open_database
from fundusd.store.health import Health
from fundusd.store.spool import Spool
from fundusd.web.metrics import Metrics
from fundusd.web.server import WebServer
from fundusd.web.site import Site
from fundusd.work.messages import Finished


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
        spool = Spool(settings.storage.directory)
        if spool.root.exists():
            spool.become_owner()
        parts.enter_context(spool.locked(shared=bool(settings.storage.database)))
        spool.use_spare_room()
        database = open_database(settings.storage, spool)
        parts.callback(database.close)
        self._monitor = monitor = Monitor(settings, database)
        self._metrics = Metrics(settings, spool, database)
        names = [destination.name for destination in settings.destinations]
        deliveries.hold_strays(database, names)
        deliveries.release_strays(database, names)
        clock.read_clock(database)

        self._runner = Runner(settings, spool, database, self._on_verdict)
        parts.callback(self._runner.stop)
        self._receiver = ReceiverSupervisor(settings, self._on_answer)
        parts.callback(self._receiver.stop)
        while not (self._receiver.has_started() or stop.is_set()):
            self._runner.step(0.05)
        self._runner.wake_all()  # The receiver may have adopted files.
        site = Site(
            settings, spool, database, self._runner, self.health, lambda: monitor.destinations
        )
        self._metrics.watch(site)
        parts.callback(WebServer(site, self._metrics.registry).stop)
        for chore in (Housekeeping(settings, spool, database), CatchUp(settings, spool, database)):
            monitor.chores.append(chore.trouble)
            threading.Thread(target=chore.run, args=(stop,), daemon=True).start()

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
        return self._monitor.health(self._runner, self._receiver.status)

    def _step(self) -> bool:
        """Supervise for a moment. Returns whether the checks of each second were due."""
        self._runner.step(0.5)
        return self._monitor.tick(self._runner)

    def _tell_systemd(self) -> None:
        health = self.health()
        # Silence makes systemd restart the daemon, which mends a fault but not a trouble.
        watchdog = "" if health.faults else "\nWATCHDOG=1"
        notify(f"STATUS={health.summary}{watchdog}")

    def _on_answer(self, answer: Answered) -> None:
        self._metrics.count_answer(answer.sender, answer.status)
        self._monitor.on_answer(answer)
        self._runner.wake()

    def _on_verdict(self, job: Finished) -> None:
        self._metrics.count_verdict(job)
        self._monitor.on_verdict(job)
