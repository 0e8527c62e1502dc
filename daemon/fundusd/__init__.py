"""Finds the disc and fovea in fundus photographs: for a PACS, or in Python with `detect`."""

from importlib import import_module

__version__ = "0.1.0"

# Every command starts here, so these load on first use. `__init__.pyi` gives their types.
_HOMES = {
    "detect": "fundusd.batch.library",
    "detect_many": "fundusd.batch.library",
    "Detection": "fundusd.batch.detection",
    "LandmarkError": "fundus_detector.anatomy",
    "UnreadableError": "fundusd.errors",
}
__all__ = [*_HOMES]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'fundusd' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*globals(), *_HOMES]
