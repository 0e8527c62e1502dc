"""Moving points and pixels between a photograph and its scaled, turned or cut-out copies."""

from dataclasses import dataclass

import cv2
import numpy as np

from fundus_detector.arrays import Array, Point

Axes = tuple[Point, Point]
"""Where a copy's right and down point in the original: unit vectors at a right angle."""
UPRIGHT: Axes = (1.0, 0.0), (0.0, 1.0)


@dataclass(frozen=True)
class Transform:
    """Takes a point of a copy to the picture that the copy was made from."""

    scale: float = 1.0
    x: float = 0.0
    y: float = 0.0
    axes: Axes = UPRIGHT

    @classmethod
    def reduction(cls, scale: float, left: float = -0.5, top: float = -0.5) -> "Transform":
        """For a copy whose pixels are `scale` wide and whose corner lies at (left, top)."""
        return cls(scale, left + scale / 2, top + scale / 2)

    @classmethod
    def window(cls, centre: Point, side: float, size: int, axes: Axes = UPRIGHT) -> "Transform":
        """For a copy of `size` pixels square that shows `side` pixels round `centre`."""
        x, y = cls(side / size, axes=axes)(((size - 1) / 2, (size - 1) / 2))
        return cls(side / size, centre[0] - x, centre[1] - y, axes)

    def __call__(self, point: Point) -> Point:
        x, y = point if self.axes == UPRIGHT else self.turned(point)
        return float(x * self.scale + self.x), float(y * self.scale + self.y)

    def turned(self, direction: Point) -> Point:
        """Where a direction of the copy points in the original."""
        right, down = self.axes
        x, y = float(direction[0]), float(direction[1])
        return x * right[0] + y * down[0], x * right[1] + y * down[1]

    def points(self, points: Array) -> Array:
        """Move an (n, 2) array of points."""
        turned = points if self.axes == UPRIGHT else points @ np.array(self.axes)
        return np.asarray(turned * self.scale + np.array([self.x, self.y]))

    @property
    def inverse(self) -> "Transform":
        """The way from the original to the copy."""
        (a, b), (c, d) = self.axes
        back = Transform(1 / self.scale, axes=((a, c), (b, d)))
        return Transform(back.scale, *back((-self.x, -self.y)), back.axes)

    def then(self, outer: "Transform") -> "Transform":
        """This transform, followed by another."""
        axes = outer.turned(self.axes[0]), outer.turned(self.axes[1])
        return Transform(self.scale * outer.scale, *outer((self.x, self.y)), axes)

    def resample(self, picture: Array, width: int, height: int) -> Array:
        """Make the copy. What lies outside the picture is black."""
        step = int(self.scale)
        if step > 1 and min(picture.shape[:2]) >= step:
            # Averaging whole blocks first is quick, and keeps fine detail from aliasing.
            rows, columns = picture.shape[0] // step, picture.shape[1] // step
            blocks = picture[: rows * step, : columns * step]
            picture = cv2.resize(blocks, (columns, rows), interpolation=cv2.INTER_AREA)
            self = self.then(Transform.reduction(step).inverse)
        (a, b), (c, d), scale = *self.axes, self.scale
        matrix = np.array([[a * scale, c * scale, self.x], [b * scale, d * scale, self.y]], float)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(picture, matrix, (width, height), flags=flags)
