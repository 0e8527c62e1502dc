"""Finding the disc, then the fovea to either side of it (section 3.6)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from fundus_detector.arrays import Array
from fundus_detector.neighbours import Neighbours
from fundus_detector.regression.scene import Scene
from fundus_detector.regression.templates import RADIUS

_SIGMA, _FOVEA_SIGMA = 15, 25
_COARSE, _FINE = 10, 5

Box = tuple[int, int, int, int]
"""Left, top, right and bottom, all included."""


@dataclass(frozen=True, eq=False)
class Sweep:
    """The best spot of one grid."""

    box: Box
    point: tuple[int, int]
    distance: float
    """What the regressor predicts there, after the blur; `RADIUS` where it sees nothing."""
    nearness: Array
    """(rows, columns): `RADIUS` less the blurred prediction."""


@dataclass(frozen=True)
class Search:
    coarse: Sweep
    disc: Sweep
    foveas: dict[Literal["L", "R"], Sweep]
    """By the side of the eye that each search area stands for."""

    @property
    def side(self) -> Literal["L", "R"]:
        return min(self.foveas, key=lambda side: self.foveas[side].distance)

    @property
    def fovea(self) -> Sweep:
        return self.foveas[self.side]


def search(scene: Scene, disc: Neighbours, fovea: Neighbours, area: Array) -> Search:
    """`area` is the box, from the disc, that holds a left eye's fovea."""
    templates, inside = scene.templates(), scene.prepared.inside

    def to_disc(points: Array) -> Array:
        return disc.predict(templates.disc(points))

    def to_fovea(points: Array) -> Array:
        return fovea.predict(templates.fovea(points))

    coarse = sweep(to_disc, inside, (0, 0, inside.shape[1], inside.shape[0]), _COARSE)
    (x, y), reach = coarse.point, RADIUS // 2
    fine = sweep(to_disc, inside, (x - reach, y - reach, x + reach, y + reach), _FINE)
    (x, y), (near, top, far, bottom) = fine.point, area.tolist()

    def beside(left: int, right: int) -> Sweep:
        box = x + left, y + top, x + right, y + bottom
        return sweep(
            lambda points: _tapered(to_fovea(points), points, box), inside, box, _FINE, _FOVEA_SIGMA
        )

    left_eye, right_eye = beside(near, far), beside(-far, -near)
    return Search(coarse, fine, {"L": left_eye, "R": right_eye})


def sweep(
    predict: Callable[[Array], Array], inside: Array, box: Box, spacing: int, sigma: float = _SIGMA
) -> Sweep:
    left, top, right, bottom = box
    points = within(
        inside, np.mgrid[left : right + 1 : spacing, top : bottom + 1 : spacing].reshape(2, -1).T
    )
    nearness: Array = np.zeros(inside.shape, np.float32)
    if len(points):
        nearness[points[:, 1], points[:, 0]] = (RADIUS - predict(points)) * spacing**2
        nearness = cv2.GaussianBlur(nearness, (0, 0), sigma, borderType=cv2.BORDER_CONSTANT)
    _, best, _, (x, y) = cv2.minMaxLoc(nearness, inside.astype(np.uint8))
    return Sweep(box, (x, y), RADIUS - best, nearness)


def _tapered(distances: Array, points: Array, box: Box) -> Array:
    """A spot at the edge of a search area counts half as much as one in its middle."""
    low, high = np.reshape(box, (2, 2))
    outwards = ((2 * points - low - high) / np.maximum(high - low, 1)) ** 2
    return np.asarray(RADIUS - (RADIUS - distances) * 0.5 ** outwards.sum(axis=1))


def within(inside: Array, points: Array) -> Array:
    """Those of (n, 2) whole x and y that lie in the field."""
    points = points[((points >= 0) & (points < inside.shape[::-1])).all(axis=1)]
    return np.asarray(points[inside[points[:, 1], points[:, 0]]])
