"""How much of an arch lies on a labelled vein."""

import cv2
import numpy as np

from fundus_detector.arch import evenly
from fundus_detector.arrays import Array
from fundus_detector.landmarks import Landmarks

_POINTS = 10
_WITHIN = 4 / 630
"""Of the field's width."""
_SLACK = 0.03
"""Of the field's width: how far from its proper end a half may start or stop."""


def on_a_vein(found: Landmarks, veins: Array, lit: Array, field_width: float) -> float:
    """The share of ten points on each half. One that is missing, short or misplaced scores none.

    `veins` and `lit` are masks of the photograph's size.
    """
    disc, fovea = found.disc, found.fovea
    if not (found.arch and disc and fovea):
        return 0
    to_vein, to_rim = _distance_to(veins), _distance_to(~np.pad(lit, 1))[1:-1, 1:-1]
    ring, slack, hits = np.array(disc.outline, np.float32), _SLACK * field_width, 0
    for half, sign in zip(found.arch.halves, (-1, 1), strict=True):
        if not half:
            continue
        points = evenly(np.array(half), _POINTS)
        x, y = np.rint(points).astype(int).clip(0, np.array(veins.shape[::-1]) - 1).T
        axis = disc.y + (points[:, 0] - disc.x) * (fovea.y - disc.y) / (fovea.x - disc.x)
        starts = abs(cv2.pointPolygonTest(ring, half[0], True)) <= slack
        ends = min(abs(half[-1][0] - fovea.x), to_rim[y[-1], x[-1]]) <= slack
        if starts and ends and (sign * (points[:, 1] - axis) > 0).all():
            hits += int((to_vein[y, x] <= _WITHIN * field_width).sum())
    return hits / (2 * _POINTS)


def _distance_to(mask: Array) -> Array:
    return cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
