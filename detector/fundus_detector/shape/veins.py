"""The search in the picture for the widest, darkest vessel of each half (section III-C.2)."""

import cv2
import numpy as np
from scipy import ndimage

from fundus_detector.arrays import Array
from fundus_detector.fan import both_fans, trace, unroll
from fundus_detector.vessels.bank import derivative
from fundus_detector.vessels.centrelines import Centrelines
from fundus_detector.vessels.prepare import Prepared, background

_RAYS = 170, 150
"""Steps along each ray from the fovea, and rays in each half."""
_OUTSIDE = 1.2
_STEEPEST, _STIFFNESS = 6, 0.04
_BLUR = 1.0


def vein_image(prepared: Prepared, probability: Array, lines: Centrelines) -> Array:
    """The paper's cost image, upside down: vessel probability, plus width, plus contrast."""
    worth = np.zeros_like(probability)
    if len(lines.rows):
        contrast = (_contrast(prepared, 0, lines) + _contrast(prepared, 1, lines)) / 2
        worth[lines.rows, lines.columns] = _scaled(lines.width) + contrast
    image = probability + cv2.dilate(worth, np.ones((3, 3), np.uint8))
    return np.where(prepared.inside, cv2.GaussianBlur(image, (0, 0), _BLUR), np.float32(_OUTSIDE))


def _contrast(prepared: Prepared, channel: int, lines: Centrelines) -> Array:
    """How much darker each centreline pixel is than the retina to both sides of its vessel."""
    level = prepared.rgb[..., channel].astype(np.float32)
    level = derivative(level / (background(level, 20) + 5), 1, (0, 0))
    reach = (lines.width / 2 + 3) * [np.cos(lines.orientation), -np.sin(lines.orientation)]
    centres = np.array([lines.rows, lines.columns])
    sides = [
        ndimage.map_coordinates(level, centres + way * reach, order=1, mode="nearest")
        for way in (1, -1)
    ]
    return _scaled(np.minimum(*sides) - level[lines.rows, lines.columns])


def _scaled(values: Array) -> Array:
    return np.asarray((values / max(np.quantile(values, 0.99), 1e-6)).clip(0, 1))


def find_veins(image: Array, disc: Array, fovea: Array) -> Array:
    """(2, n, 2): the best path across the rays from the fovea, in the upper and the lower half."""
    fans = both_fans(disc, fovea)
    # What lies off the picture is worth as much as what lies outside the field.
    scores = np.array([unroll(image - np.float32(_OUTSIDE), fan.grid(_RAYS)) for fan in fans])
    return trace(fans, scores, _STEEPEST, _STIFFNESS)[0]
