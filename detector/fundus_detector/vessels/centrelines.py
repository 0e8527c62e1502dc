"""Vessel segments with their orientation and width (Niemeijer et al. 2009, section 3.3)."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage
from skimage.morphology import skeletonize

from fundus_detector.arrays import Array

THRESHOLD = 0.4
_REACH = 3
"""Neighbours to each side that give a pixel its orientation, and pixels in a segment's end."""
_STEP = 0.5
_RAY = np.arange(0, 15, _STEP)

WidthRule = Callable[[Array], Array]
"""From the probability on each centreline pixel to the level at which its vessel ends."""


def half_height(centre: Array) -> Array:
    return centre / 2


@dataclass(frozen=True, eq=False)
class Centrelines:
    """All but the masks hold one value for each centreline pixel."""

    vessel: Array
    """(rows, columns), bool."""
    rows: Array
    columns: Array
    segment: Array
    orientation: Array
    """In radians from 0 to pi, from the x axis towards the y axis."""
    width: Array
    """In pixels."""


def find_centrelines(probability: Array, edge_level: WidthRule = half_height) -> Centrelines:
    vessel = probability > THRESHOLD
    thin = skeletonize(vessel).astype(np.uint8)
    around = cv2.boxFilter(thin, -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT) - thin
    _, segments = cv2.connectedComponents(thin & (around <= 2))
    # A lone pixel has no direction.
    segments[np.bincount(segments.ravel())[segments] < 2] = 0
    rows, columns = np.nonzero(segments)
    segment = segments[rows, columns]
    # Which pixels of the square round each one belong to its own segment.
    down, across = np.mgrid[-_REACH : _REACH + 1, -_REACH : _REACH + 1].reshape(2, -1)
    near = rows[:, None] + down + _REACH, columns[:, None] + across + _REACH
    kin = np.pad(segments, _REACH)[near] == segment[:, None]
    orientation = _principal_direction(kin, across, down)
    width = _widths(probability, rows, columns, orientation, edge_level)

    # Junctions swell the ends of a segment, so those take the width of the pixels next to them.
    is_end = kin.sum(axis=1) <= 2 * _REACH
    middles = np.zeros(segments.shape)
    middles[rows, columns] = width * ~is_end
    beside = np.pad(middles, _REACH)[near] * kin
    count = (beside > 0).sum(axis=1)
    width = np.where(is_end & (count > 0), beside.sum(axis=1) / np.maximum(count, 1), width)
    return Centrelines(vessel, rows, columns, segment, orientation, width)


def _principal_direction(members: Array, x: Array, y: Array) -> Array:
    weights = members / members.sum(axis=1, keepdims=True)
    mean_x, mean_y = weights @ x, weights @ y
    xx, yy, xy = (
        weights @ x**2 - mean_x**2,
        weights @ y**2 - mean_y**2,
        weights @ (x * y) - mean_x * mean_y,
    )
    return np.asarray(np.arctan2(2 * xy, xx - yy) / 2 % np.pi)


def _widths(
    probability: Array, rows: Array, columns: Array, orientation: Array, edge_level: WidthRule
) -> Array:
    level, each = edge_level(probability[rows, columns]), np.arange(len(rows))
    width = np.zeros(len(rows))
    for side in (_RAY, -_RAY):
        ray = [
            rows[:, None] + np.cos(orientation)[:, None] * side,
            columns[:, None] - np.sin(orientation)[:, None] * side,
        ]
        profile = ndimage.map_coordinates(probability, ray, order=1)
        profile[:, -1] = 0
        past = np.maximum((profile < level[:, None]).argmax(axis=1), 1)
        high, low = profile[each, past - 1], profile[each, past]
        width += _STEP * (past - 1 + np.clip((high - level) / np.maximum(high - low, 1e-6), 0, 1))
    return width
