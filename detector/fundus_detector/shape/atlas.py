"""The atlases of vessel orientation and width (section III-B.1)."""

from dataclasses import dataclass

import numpy as np

from fundus_detector.arrays import Array

BINS = 10
CELL = 8
CELLS = 150
CORNER = -335
"""Of the frame, in x and y. It reaches well past the field, as a warped photograph does."""
_NEIGHBOURS = 12
_LEAST_PIXELS = 20
"""A cell with fewer centreline pixels is empty."""


@dataclass(frozen=True, eq=False)
class Atlas:
    chances: Array
    """(CELLS * CELLS, BINS): how often a vessel in each cell falls in each bin."""

    @classmethod
    def fit(cls, places: Array, bins: Array) -> "Atlas":
        """From (n, 2) warped centreline pixels and the bin of each."""
        from scipy.spatial import KDTree

        counts = np.bincount(cells(places) * BINS + bins, minlength=CELLS**2 * BINS)
        counts = counts.reshape(-1, BINS)
        centres, filled = np.argwhere(np.ones((CELLS, CELLS))), counts.sum(axis=1) >= _LEAST_PIXELS
        _, nearest = KDTree(centres[filled]).query(centres, min(_NEIGHBOURS, filled.sum()))
        pooled = counts[filled][nearest.reshape(len(centres), -1)].sum(axis=1) + 5
        return cls((pooled / pooled.sum(axis=1, keepdims=True)).astype(np.float32))

    def cost(self, cells: Array, bins: Array) -> Array:
        """For each row of cells: how unlikely the vessels are there, from 0 to 1."""
        return np.asarray(1 - self.chances.take(cells * BINS + bins).mean(axis=-1))


def cells(places: Array) -> Array:
    column, row = np.moveaxis(((places - CORNER) / CELL).clip(0, CELLS - 1).astype(int), -1, 0)
    return np.asarray(row * CELLS + column)


def orientation_bins(orientation: Array) -> Array:
    """The first is centred on level vessels."""
    return np.asarray(np.rint(orientation / np.pi * BINS).astype(int) % BINS)


def width_bins(width: Array) -> Array:
    """By rank within the photograph, so that a camera's scale and sharpness do not count."""
    return np.asarray(width.argsort(kind="stable").argsort() * BINS // max(len(width), 1))
