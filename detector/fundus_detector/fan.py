"""One half of the vascular arch, unrolled.

Seen from the fovea, a temporal vein keeps roughly its distance as it sweeps from the disc to
above or below the fovea. In a picture whose columns are angles and whose rows are distances, it
is therefore one line from left to right, the same in both halves of both eyes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import cv2
import numpy as np

from fundus_detector.arch import half_axes, polar
from fundus_detector.arrays import Array, Point

_REACH = 0.33, 1.43
"""From the fovea, in distances from there to the disc."""
_ANGLES = np.radians(-2), np.radians(114)
_ON_DISC = 0.12


@dataclass(frozen=True, eq=False)
class Fan:
    """Places in it are (column, row) as shares of its width and height."""

    disc: Array
    fovea: Array
    upper: bool

    @cached_property
    def _axes(self) -> Array:
        return half_axes(self.disc, self.fovea, upper=self.upper)

    def points(self, across: Array, down: Array) -> Array:
        """(..., 2) x and y in the photograph, of places that broadcast together."""
        angle = _ANGLES[0] + across * (_ANGLES[1] - _ANGLES[0])
        reach = _REACH[0] + down * (_REACH[1] - _REACH[0])
        rays = np.stack([np.cos(angle), np.sin(angle)], axis=-1) @ self._axes
        return np.asarray(self.fovea + rays * reach[..., None])

    def places(self, points: Array) -> tuple[Array, Array]:
        """The way back from `points`."""
        angle, reach = polar(points, self.fovea, self._axes)
        return (angle - _ANGLES[0]) / np.ptp(_ANGLES), (reach - _REACH[0]) / np.ptp(_REACH)

    def grid(self, shape: tuple[int, int]) -> Array:
        """(rows, columns, 2): where in the photograph each pixel of the unrolled picture lies."""
        ends = self.points(shares(shape[1]), shares(shape[0])[[0, -1], None]).astype(np.float32)
        return np.asarray((_blends(shape[0]) @ ends.reshape(2, -1)).reshape(*shape, 2))


@cache
def _blends(rows: int) -> Array:
    """(rows, 2): each row's share of the first and of the last."""
    return np.linspace([1, 0], [0, 1], rows, dtype=np.float32)


def both_fans(disc: Point | Array, fovea: Point | Array) -> list[Fan]:
    """The upper one first."""
    return [Fan(np.asarray(disc), np.asarray(fovea), upper) for upper in (True, False)]


def shares(count: int) -> Array:
    """Where the centres of so many rows or columns lie."""
    return (np.arange(count) + 0.5) / count


def unroll(picture: Array, grid: Array, interpolation: int = cv2.INTER_LINEAR) -> Array:
    return cv2.remap(picture, grid, None, interpolation)


def trace(
    fans: Sequence[Fan], scores: Array, steepest: int, stiffness: float
) -> tuple[Array, Array]:
    """In each of (fans, rows, columns) scores, the best line that starts on the disc.

    Gives its (fans, columns, 2) points in the photograph, and its row in each column.
    """
    _, rows, columns = scores.shape
    scores[:, np.abs(_REACH[0] + shares(rows) * np.ptp(_REACH) - 1) > _ON_DISC, 0] = -1e6
    best = _best_rows(scores, steepest, stiffness)
    smooth = cv2.GaussianBlur(best.astype(np.float32), (3, 1), 0, borderType=cv2.BORDER_REPLICATE)
    lines = (
        fan.points(shares(columns), (row + 0.5) / rows)
        for fan, row in zip(fans, smooth, strict=True)
    )
    return np.array([*lines]), best


def _best_rows(scores: Array, steepest: int, stiffness: float) -> Array:
    """For each of (fans, rows, columns), the row in each column of the line that scores most.

    A line moves by at most `steepest` rows a column, and pays `stiffness` for each, squared.
    """
    fans, rows, columns = scores.shape
    toll = (stiffness * np.arange(-steepest, steepest + 1)[:, None] ** 2).astype(np.float32)
    # The fans lie end to end in each column, walled apart, so that one step serves them all.
    pitch = rows + 2 * steepest
    totals = np.full((columns, fans, pitch), -1e9, np.float32)
    totals[:, :, steepest:-steepest] = scores.transpose(2, 0, 1)
    totals = totals.reshape(columns, -1)
    near = np.lib.stride_tricks.sliding_window_view(totals, fans * pitch - 2 * steepest, axis=1)
    arrivals = np.empty((columns - 1, len(toll), near.shape[2]), np.float32)
    inner = totals[:, steepest:-steepest]
    for before, ways, total in zip(near, arrivals, inner[1:], strict=False):
        total += np.maximum.reduce(np.subtract(before, toll, ways))
    lines = []
    for start in range(0, fans * pitch, pitch):
        line = [start + int(inner[-1, start : start + rows].argmax())]
        for ways in arrivals[::-1]:
            line.append(line[-1] + int(ways[:, line[-1]].argmax()) - steepest)
        lines.append(np.array(line[::-1]) - start)
    return np.array(lines)
