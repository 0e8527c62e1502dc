"""From an exception to a verdict on the file that caused it."""

from typing import Literal

from fundus_detector import ModelError
from fundusd.errors import NotAPhotographError, UnreadableError
from fundusd.privacy import describe


def verdict_for(
    error: Exception, disk_fault: str = "it cannot be read"
) -> tuple[Literal["skipped", "error"], str]:
    """Return a file's status, and a reason that names no patient.

    `disk_fault` introduces the system's own words for an `OSError`.
    """
    match error:
        case NotAPhotographError():
            return "skipped", str(error)
        case UnreadableError() | ModelError():
            return "error", str(error)
        case OSError():
            return "error", f"{disk_fault}: {error.strerror}"
    return "error", "a fault in fundusd: {error} at {where}".format(**describe(error))
