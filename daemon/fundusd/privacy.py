"""Keeping what libraries quote from a header out of logs and messages."""

import logging
import traceback
import warnings
from pathlib import Path


def describe(error: BaseException | None) -> dict[str, str]:
    """Return an error's type and place for a log, without its message, which may quote a header."""
    frames = traceback.extract_tb(error.__traceback__ if error else None)[-6:]
    where = " < ".join(f"{Path(f.filename).name}:{f.lineno}" for f in reversed(frames))
    return {"error": type(error).__name__, "where": where}


def silence_libraries() -> None:
    """Turn off libraries' warnings and logs, in which pydicom and pynetdicom quote headers."""
    warnings.simplefilter("ignore")
    logging.disable()
