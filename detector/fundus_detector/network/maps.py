"""Reading points and outlines from the networks' maps."""

import cv2
import numpy as np

from fundus_detector.arrays import Array, Point
from fundus_detector.network.views import CLOSE_UP, SQUARE, cell_centres

_OUTLINE_POINTS = 48


def peak(heat: Array, radius: float, side: int = SQUARE) -> tuple[Point, float]:
    """The centre of the heaviest spot of a heat map, and the heat within `radius` of it.

    The map covers a square picture of `side` pixels, in which both are measured.
    """
    stride = side / len(heat)
    cells = cell_centres(len(heat), stride)
    row, column = np.unravel_index(cv2.GaussianBlur(heat, (0, 0), 1).argmax(), heat.shape)
    x, y = float(cells[column]), float(cells[row])
    for _ in range(4):
        near = _near(heat, (x, y), radius, stride) + 1e-20
        mass = float(near.sum())
        x, y = float(near.sum(axis=0) @ cells) / mass, float(near.sum(axis=1) @ cells) / mass
    return (x, y), mass


def heat_near(heat: Array, point: Point, radius: float) -> float:
    """The chance that a landmark lies within `radius` of a point of the square."""
    return float(_near(heat, point, radius, SQUARE / len(heat)).sum())


def _near(heat: Array, point: Point, radius: float, stride: float) -> Array:
    cells = cell_centres(len(heat), stride)
    distance = np.sqrt((cells - point[0]) ** 2 + (cells[:, None] - point[1]) ** 2)
    return np.asarray(heat * np.minimum(np.maximum((radius - distance) / stride + 0.5, 0), 1))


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
