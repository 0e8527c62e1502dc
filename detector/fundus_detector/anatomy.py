"""The eye's own scale and directions, from its landmarks. All are for square pixels."""

import math

import numpy as np

from fundus_detector.arrays import Point
from fundus_detector.landmarks import Disc, Fovea, Landmarks
from fundus_detector.transform import Axes

DISC_TO_FOVEA_MM = 4.5
"""The convention that gives millimetres. A header's Pixel Spacing is only nominal."""


class LandmarkError(ValueError):
    """What was asked for needs something that this photograph does not show."""


def known_disc(landmarks: Landmarks) -> Disc:
    """Give the disc, or raise `LandmarkError`."""
    if landmarks.disc is None:
        raise LandmarkError("the disc was not found")
    return landmarks.disc


def seen_fovea(landmarks: Landmarks) -> Fovea:
    """Give the fovea, or raise `LandmarkError` if there is none or only an estimate."""
    if landmarks.fovea is None:
        raise LandmarkError("the fovea was not found")
    if not landmarks.fovea.in_view:
        raise LandmarkError("the fovea is out of view, and its place only an estimate")
    return landmarks.fovea


def known_down(landmarks: Landmarks) -> Point:
    """Give the direction of the feet, or raise `LandmarkError`."""
    if landmarks.down is None:
        raise LandmarkError("it is not known which way is up")
    return landmarks.down


def pixels_per_mm(landmarks: Landmarks) -> float:
    """Give the scale that puts the fovea `DISC_TO_FOVEA_MM` from the disc's centre."""
    return math.dist(seen_fovea(landmarks).point, known_disc(landmarks).point) / DISC_TO_FOVEA_MM


def towards(line: Point, direction: Point) -> Point:
    """Give the unit vector along a line, in the sense that is nearer to `direction`."""
    length = math.copysign(math.hypot(*line), np.dot(line, direction))
    return line[0] / length, line[1] / length


def nasal_step(landmarks: Landmarks) -> Point:
    """Give the step from the fovea to the disc."""
    fovea, disc = seen_fovea(landmarks), known_disc(landmarks)
    return disc.x - fovea.x, disc.y - fovea.y


def levelled(landmarks: Landmarks, right: Point) -> Axes:
    """Give the axes nearest to `right` and the feet in which disc and fovea lie level."""
    x, y = nasal_step(landmarks)
    return towards((x, y), right), towards((-y, x), known_down(landmarks))


def disc_extent(landmarks: Landmarks) -> tuple[float, float] | None:
    """Give the outline's width and height in the upright eye; None if either is unknown."""
    if landmarks.disc is None or landmarks.down is None:
        return None
    x, y = landmarks.down
    width, height = np.ptp(np.array(landmarks.disc.outline) @ [[y, x], [-x, y]], axis=0)
    return float(width), float(height)
