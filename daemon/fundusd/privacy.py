"""Keeping what libraries quote from a header out of logs and messages."""

import logging
import traceback
import warnings
from pathlib import Path


def describe(error: BaseException | None) -> dict[str, str]:
    """What went wrong and where, without the message, which may quote a header."""
    frames = traceback.extract_tb(error.__traceback__ if error else None)[-6:]
    where = " < ".join(f"{Path(f.filename).name}:{f.lineno}" for f in reversed(frames))
    return {"error": type(error).__name__, "where": where}


def silence_libraries() -> None:
    """pydicom and pynetdicom quote header values in their warnings and logs."""
    warnings.simplefilter("ignore")
    logging.disable()
