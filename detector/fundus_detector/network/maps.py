"""Reading points and outlines from the networks' maps."""

import math
from functools import cache

import cv2
import numpy as np

from fundus_detector.arrays import Array, Point
from fundus_detector.network.views import CLOSE_UP, SQUARE
from fundus_detector.transform import Transform

_OUTLINE_POINTS = 48
_SETTLED = 0.1
"""In cells. A peak that moves less than this in one round is not sought further."""


def peak(heat: Array, radius: float, side: int = SQUARE) -> tuple[Point, float]:
    """The centre of the heaviest spot of a heat map, and the heat within `radius` of it.

    The map covers a square picture of `side` pixels, in which both are measured.
    """
    stride = side / len(heat)
    _, _, _, (x, y) = cv2.minMaxLoc(cv2.GaussianBlur(heat, (0, 0), 1))
    spot: Point = x, y
    for _ in range(4):
        moments = cv2.moments(_near(heat, spot, radius / stride) + 1e-12)
        before, spot = spot, (moments["m10"] / moments["m00"], moments["m01"] / moments["m00"])
        if math.dist(before, spot) < _SETTLED:
            break
    return Transform.reduction(stride)(spot), moments["m00"]


def heat_near(heat: Array, point: Point, radius: float) -> float:
    """The chance that a landmark lies within `radius` of a point of the square."""
    to_cells = Transform.reduction(SQUARE / len(heat)).inverse
    return float(_near(heat, to_cells(point), radius * to_cells.scale).sum())


def _near(heat: Array, spot: Point, radius: float) -> Array:
    """The heat within a soft circle, given in cells."""
    distance = np.abs(_cells(len(heat)) - np.complex64(complex(*spot)))
    return np.asarray(heat * np.minimum(np.maximum(radius + 0.5 - distance, 0), 1))


@cache
def _cells(count: int) -> Array:
    return (np.arange(count) + 1j * np.arange(count)[:, None]).astype(np.complex64)


def outline(logits: Array) -> tuple[Array, float] | None:
    """(n, 2) points round the region that a close-up's logits mark, and how crisp its edge is.

    The edge is found along rays from the region's centre, to a fraction of a pixel.
    """
    fine = cv2.resize(logits, (CLOSE_UP, CLOSE_UP))
    count, _, stats, centres = cv2.connectedComponentsWithStats((fine > 0).astype(np.uint8))
    areas = stats[1:, cv2.CC_STAT_AREA]
    if count < 2 or areas.max() < 200:
        return None
    centre = centres[1 + areas.argmax()]
    angles = np.linspace(0, 2 * np.pi, _OUTLINE_POINTS, endpoint=False)
    rays = np.column_stack([np.cos(angles), np.sin(angles)])
    spots = (centre + rays[:, None] * (np.arange(CLOSE_UP // 2) + 0.5)[:, None]).astype(np.float32)
    along = cv2.remap(fine, spots[..., 0], spots[..., 1], cv2.INTER_LINEAR, borderValue=(-20,))
    radii = sigmoid(3 * along).sum(axis=1)
    chance = sigmoid(logits)
    return centre + rays * radii[:, None], float((chance**2).sum() / chance.sum())


def sigmoid(odds: Array | float) -> Array:
    """Turn log odds into a chance."""
    return np.asarray(0.5 + 0.5 * np.tanh(np.asarray(odds) / 2))


def logit(chance: float) -> float:
    """Turn a chance into log odds, of 1,000 to 1 at most."""
    chance = min(max(chance, 1e-3), 1 - 1e-3)
    return float(np.log(chance / (1 - chance)))
