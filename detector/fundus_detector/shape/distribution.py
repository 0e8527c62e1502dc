"""The point distribution model (section III-A), and the disc that a shape describes."""

from dataclasses import dataclass

import numpy as np

from fundus_detector.arrays import Array

MODES = 14
DISC, FOVEA = 0, 1
RIM = slice(2, 6)
HALVES = [3, 6, 7, 8, 9, 10], [5, 11, 12, 13, 14, 15]
"""The points of the upper and of the lower vein, from the disc's edge outwards."""


@dataclass(frozen=True, eq=False)
class Distribution:
    """Shapes are not aligned first, so the first modes hold position, turn and size."""

    mean: Array
    modes: Array
    """(modes, 32), each as long as one standard deviation."""

    @classmethod
    def fit(cls, shapes: Array) -> "Distribution":
        mean = shapes.mean(axis=0)
        _, spreads, axes = np.linalg.svd((shapes - mean).reshape(len(shapes), -1), False)
        return cls(mean, (spreads[:, None] * axes)[:MODES] / np.sqrt(len(shapes) - 1))

    def shapes(self, weights: Array) -> Array:
        """From (..., n) weights of the first n modes."""
        moves = weights @ self.modes[: weights.shape[-1]]
        return np.asarray(self.mean + moves.reshape(*weights.shape[:-1], -1, 2))

    def weights(self, shape: Array) -> Array:
        """Of the nearest shape that the modes can make."""
        return np.asarray(self.modes @ (shape - self.mean).ravel() / (self.modes**2).sum(axis=1))


def outline(shape: Array, points: int = 48) -> Array:
    """(points, 2). The radius runs evenly from each of the rim's four points to the next."""
    x, y = (shape[RIM] - shape[DISC]).T
    angles = np.linspace(0, 2 * np.pi, points, endpoint=False)
    radii = np.interp(angles, np.arctan2(y, x), np.hypot(x, y), period=2 * np.pi)
    return np.asarray(shape[DISC] + (radii * [np.cos(angles), np.sin(angles)]).T)
