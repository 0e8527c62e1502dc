"""Logs on stderr: JSON under a service, readable in a terminal, and never a patient's details."""

import sys
import threading
from typing import TYPE_CHECKING

import structlog

from fundusd.privacy import describe, silence_libraries

if TYPE_CHECKING:
    from fundus_db.tables import Delivery

log: structlog.typing.FilteringBoundLogger = structlog.get_logger()


def configure_logs() -> None:
    """Set up `log` for this process, and have it report uncaught exceptions."""
    silence_libraries()
    terminal = sys.stderr.isatty()
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("%H:%M:%S" if terminal else "iso", utc=not terminal),
            structlog.dev.ConsoleRenderer() if terminal else structlog.processors.JSONRenderer(),
        ],
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    sys.excepthook = lambda _, error, __: log.critical("crashed", **describe(error))
    threading.excepthook = lambda hook: log.error("thread crashed", **describe(hook.exc_value))


def log_delivery(delivery: "Delivery", state: str, reason: str | None) -> None:
    """Log a delivery's new state, as a warning if there is a reason."""
    say = log.warning if reason else log.info
    say(
        state,
        job=delivery.job_id,
        destination=delivery.destination,
        object=delivery.kind,
        reason=reason,
    )
