"""The receiver's own process: it takes files in, and reports to its supervisor."""

import gc
import queue
import signal
import threading
import time
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection

from fundus_db import queries
from fundus_db.database import DatabaseError
from fundus_db.tables import LIVE, JobState
from fundusd.config import Settings
from fundusd.errors import UsageError
from fundusd.header import skip_value_checks
from fundusd.logs import configure_logs
from fundusd.receive.intake import Intake
from fundusd.receive.messages import Answered, Listening
from fundusd.receive.scp import Receiver
from fundusd.store.database import open_database
from fundusd.store.health import shortage
from fundusd.store.spool import Spool


def receive(parent: Connection, settings: Settings) -> None:
    """Receive until SIGTERM."""
    configure_logs()
    skip_value_checks()
    # Only this thread writes to the pipe, so no sender ever waits for the supervisor.
    answers, backlog = queue.SimpleQueue[Answered](), 0
    spool = Spool(settings.storage.directory)

    def has_room() -> bool:
        """Whether a new file would leave enough to finish and deliver what was taken."""
        spool.make_incoming()
        return not shortage(settings, spool, backlog)

    with ExitStack() as parts:
        try:
            parts.enter_context(spool.receiving())
            database = open_database(settings.storage, spool)
            parts.callback(database.close)
            intake = Intake(settings, spool, database)
            # Before anything new comes in, so that files with one UID stay in their order.
            intake.adopt_orphans()
            receiver = Receiver(settings, spool, database, intake, has_room, answers.put)
        except (UsageError, DatabaseError, OSError) as error:
            parent.send(error)
            return
        parts.callback(receiver.stop)
        stop = threading.Event()
        signal.signal(signal.SIGTERM, lambda *_: stop.set())
        # What is loaded by now stays, and each full collection would make senders wait for it.
        gc.freeze()
        while receiver.listening and not stop.is_set():
            parent.send(Listening(shortage(settings, spool, backlog) or database.trouble))
            due = time.monotonic() + 1
            while time.monotonic() < due and not stop.is_set():
                with suppress(queue.Empty):
                    parent.send(answers.get(timeout=0.25))
            receiver.discard_abandoned()
            with suppress(DatabaseError):
                backlog = queries.count_jobs(database, JobState.QUEUED, LIVE)
