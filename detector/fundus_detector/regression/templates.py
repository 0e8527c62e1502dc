"""The two circular templates and their features (section 3.4)."""

from functools import cache

import cv2
import numpy as np

from fundus_detector.arrays import Array
from fundus_detector.vessels.centrelines import Centrelines

RADIUS = 40
INNER_RADIUS = 2 * RADIUS / 3
QUADRANTS = "I", "II", "III", "IV"
"""Top, right, bottom and left, parted by the diagonals."""

_ON_BORDER = (
    "number of vessels",
    "mean width",
    "deviation of width",
    "mean orientation difference",
    "deviation of orientation difference",
    "greatest width",
    "orientation of the widest",
)
_OF_VESSELS = (
    *(f"{name} ({quadrant})" for quadrant in QUADRANTS for name in _ON_BORDER),
    "vessel density",
    "mean width under the template",
)
DISC_FEATURES = (*_OF_VESSELS, "mean intensity", "deviation of intensity")
FOVEA_FEATURES = (
    *_OF_VESSELS,
    *(
        f"{name} intensity ({part})"
        for part in ("outer", "inner")
        for name in ("mean", "deviation of")
    ),
)
_PAD = RADIUS + 2


class Templates:
    """Measures one photograph. Points are (n, 2) whole x and y within it."""

    def __init__(self, green: Array, inside: Array, lines: Centrelines) -> None:
        self._lines = lines
        self._width = lines.width / lines.width.max(initial=1e-6)
        index = np.full(green.shape, -1, np.int32)
        index[lines.rows, lines.columns] = np.arange(len(lines.rows))
        self._index = np.pad(index, _PAD, constant_values=-1)
        planes = np.dstack([inside, green * inside, green**2 * inside, lines.vessel, index >= 0])
        # With running sums along the rows, a disc's total takes two look-ups for each row.
        self._sums = np.pad(planes, ((_PAD, _PAD), (_PAD, _PAD), (0, 0))).cumsum(
            axis=1, dtype=np.float32
        )

    def disc(self, points: Array) -> Array:
        """(n, 32), in the order of `DISC_FEATURES`."""
        whole = self._totals(points, RADIUS)
        return np.column_stack([self._of_vessels(points, whole), *_intensity(whole)]).astype(
            np.float32
        )

    def fovea(self, points: Array) -> Array:
        """(n, 34), in the order of `FOVEA_FEATURES`."""
        whole, inner = self._totals(points, RADIUS), self._totals(points, INNER_RADIUS)
        parts = [self._of_vessels(points, whole), *_intensity(whole - inner), *_intensity(inner)]
        return np.column_stack(parts).astype(np.float32)

    def _totals(self, points: Array, radius: float) -> Array:
        """(5, n): pixels in the field, intensity, its square, vessel and centreline pixels."""
        down = np.arange(-int(radius), int(radius) + 1)
        half = np.sqrt(radius**2 - down**2).astype(int)
        middle = self._flat(points)[:, None] + down * self._index.shape[1]
        sums = self._sums.reshape(-1, 5)
        rows = sums.take(middle + half, axis=0) - sums.take(middle - half - 1, axis=0)
        return np.asarray((np.ones(len(down), np.float32) @ rows).T)

    def _flat(self, points: Array) -> Array:
        return np.asarray((points[:, 1] + _PAD) * self._index.shape[1] + points[:, 0] + _PAD)

    def _of_vessels(self, points: Array, whole: Array) -> Array:
        area, _, _, vessel, centreline = whole
        return np.column_stack(
            [self._on_border(points), _ratio(vessel, area), _ratio(vessel, centreline)]
        )

    def _on_border(self, points: Array) -> Array:
        down, across, quadrant = _border()
        under = self._index.ravel()[
            self._flat(points)[:, None] + down * self._index.shape[1] + across
        ]
        point, spot = np.nonzero(under >= 0)
        pixel, cell, cells = under[point, spot], point * 4 + quadrant[spot], len(points) * 4
        # A segment counts once in a quadrant, however many of its pixels lie on the border.
        segment = self._lines.segment[pixel]
        _, first = np.unique(cell * (segment.max(initial=0) + 1) + segment, return_index=True)
        pixel, cell = pixel[first], cell[first]
        width, angle = self._width[pixel], self._lines.orientation[pixel]
        difference = np.where(cell % 2 == 0, np.abs(np.cos(angle)), np.sin(angle))
        count = np.bincount(cell, minlength=cells)

        def moments(values: Array) -> tuple[Array, Array]:
            return _moments(
                count, np.bincount(cell, values, cells), np.bincount(cell, values**2, cells)
            )

        widest, its_angle = np.zeros(cells), np.zeros(cells)
        np.maximum.at(widest, cell, width)
        is_widest = width == widest[cell]
        its_angle[cell[is_widest]] = angle[is_widest]
        features = np.column_stack(
            [count, *moments(width), *moments(difference), widest, its_angle]
        )
        return features.reshape(len(points), 4 * len(_ON_BORDER))


@cache
def _border() -> tuple[Array, Array, Array]:
    """Row and column offsets, and quadrants. It has no diagonal gap for a line to slip through."""
    down, across = np.mgrid[-RADIUS : RADIUS + 1, -RADIUS : RADIUS + 1]
    disc = (down**2 + across**2 <= RADIUS**2).astype(np.uint8)
    border = disc > cv2.erode(disc, np.ones((3, 3), np.uint8), borderValue=(0,))
    down, across = down[border], across[border]
    upright = np.abs(down) >= np.abs(across)
    return down, across, np.where(upright, np.where(down < 0, 0, 2), np.where(across > 0, 1, 3))


def _intensity(totals: Array) -> tuple[Array, Array]:
    return _moments(totals[0], totals[1], totals[2])


def _moments(count: Array, total: Array, squares: Array) -> tuple[Array, Array]:
    mean = _ratio(total, count)
    return mean, np.sqrt(np.maximum(_ratio(squares, count) - mean**2, 0))


def _ratio(top: Array, bottom: Array) -> Array:
    """What cannot be measured is 0."""
    return np.where(bottom > 0, top / np.maximum(bottom, 1), 0)
