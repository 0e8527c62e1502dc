"""Finds the optic disc, the fovea and the side of the eye in a colour fundus photograph."""

from fundus_detector.detector import Detector, detect
from fundus_detector.landmarks import Disc, DiscFovea, Fovea, Landmarks, Side
from fundus_detector.method import ModelError

__all__ = ["Detector", "Disc", "DiscFovea", "Fovea", "Landmarks", "ModelError", "Side", "detect"]
