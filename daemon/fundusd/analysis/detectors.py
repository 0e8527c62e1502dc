"""Loading the detector that a person asked for."""

from pathlib import Path

from fundus_detector import Detector, ModelError
from fundus_detector.detector import load_detector
from fundusd.errors import UsageError


def detector_for(method: str, model: Path | None) -> Detector:
    """Load a method's detector, once for each process. A bad `model` folder is a `UsageError`."""
    try:
        return load_detector(method, model)
    except ModelError as error:
        raise UsageError(str(error)) from None
