"""The 153 features of a pixel (section IV), at every second row and column."""

import cv2
import numpy as np

from fundus_detector.arrays import Array
from fundus_detector.vessels.bank import ORDERS, SIGMAS, curvatures, derivative
from fundus_detector.vessels.prepare import Prepared

STEP = 2
_FILTERS = "L", "Lx", "Ly", "Lxx", "Lxy", "Lyy", "Lw", "k1", "k2", "Lvw"
_OF_PLANE = "raw", *(f"{name}({sigma})" for sigma in SIGMAS for name in _FILTERS)
NAMES = tuple(f"{colour} {name}" for colour in "RGB" for name in _OF_PLANE)
MIRROR_SIGNS = np.array(
    [-1 if name[2:].startswith(("Lx(", "Lxy", "Lvw")) else 1 for name in NAMES], np.float32
)
"""What each feature is multiplied by in the mirrored photograph."""


def pixel_features(prepared: Prepared) -> Array:
    """(153, rows, columns), float32."""
    maps = []
    for plane in map(prepared.plane, range(3)):
        maps.append(plane[::STEP, ::STEP])
        for sigma in SIGMAS:
            level, x, y, xx, xy, yy = (
                derivative(plane, sigma, order)[::STEP, ::STEP].copy() for order in ORDERS
            )
            slope = cv2.magnitude(x, y)
            cross = (x * y * (xx - yy) - xy * (x**2 - y**2)) / (slope**2 + 1e-9)
            maps += [level, x, y, xx, xy, yy, slope, *curvatures(xx, xy, yy), cross]
    return np.array(maps)
