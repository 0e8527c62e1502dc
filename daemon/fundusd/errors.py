"""Faults that a person can act on. Their messages name the cause and hold nothing of a patient."""

from collections.abc import Iterator
from contextlib import contextmanager


class UnreadableError(Exception):
    """A file is damaged, or is not what it says it is."""


class TooLargeError(UnreadableError):
    """A file is past one of the limits."""


class NotAPhotographError(Exception):
    """A file is sound, but its header shows that it is no colour fundus photograph."""


class UsageError(Exception):
    """The call or the settings are wrong."""


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Turn a failed import into the advice to install this extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f'In the checkout, run: pip install ".[{extra}]"'
        raise UsageError(f"This needs {error.name}. {advice}") from None


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Turn whatever a library raises on a damaged file into an `UnreadableError` about `what`.

    A library's own message may quote the file, and so a patient: only its type is passed on.
    """
    try:
        yield
    except (UnreadableError, NotAPhotographError):
        raise
    except MemoryError:
        raise TooLargeError(f"there is not enough memory for {what}") from None
    except RecursionError:
        raise UnreadableError("its sequences are nested too deeply") from None
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise UnreadableError(f"{what} is cut off or damaged ({type(error).__name__})") from None
