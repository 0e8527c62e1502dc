"""Finds the optic disc, the fovea and the side of the eye in a colour fundus photograph."""

from fundus_detector.detector import Detector, detect
from fundus_detector.landmarks import (
    Advice,
    Aperture,
    Disc,
    DiscFovea,
    Fovea,
    Landmarks,
    Quality,
    Side,
)
from fundus_detector.method import ModelError

__all__ = [
    "Advice",
    "Aperture",
    "Detector",
    "Disc",
    "DiscFovea",
    "Fovea",
    "Landmarks",
    "ModelError",
    "Quality",
    "Side",
    "detect",
]
