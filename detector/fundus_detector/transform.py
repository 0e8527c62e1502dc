"""Moving points and pixels between a photograph and its scaled or cut-out copies."""

from dataclasses import dataclass

import cv2
import numpy as np

from fundus_detector.arrays import Array, Point


@dataclass(frozen=True)
class Transform:
    """Takes a point of a copy to the picture that the copy was made from."""

    scale: float = 1.0
    x: float = 0.0
    y: float = 0.0

    @classmethod
    def reduction(cls, scale: float, left: float = -0.5, top: float = -0.5) -> "Transform":
        """For a copy whose pixels are `scale` wide and whose corner lies at (left, top)."""
        return cls(scale, left + scale / 2, top + scale / 2)

    @classmethod
    def window(cls, centre: Point, side: float, size: int) -> "Transform":
        """For a copy of `size` pixels square that shows `side` pixels round `centre`."""
        return cls.reduction(side / size, centre[0] - side / 2, centre[1] - side / 2)

    def __call__(self, point: Point) -> Point:
        return float(point[0] * self.scale + self.x), float(point[1] * self.scale + self.y)

    def points(self, points: Array) -> Array:
        """Move an (n, 2) array of points."""
        return np.asarray(points * self.scale + np.array([self.x, self.y]))

    @property
    def inverse(self) -> "Transform":
        return Transform(1 / self.scale, -self.x / self.scale, -self.y / self.scale)

    def then(self, outer: "Transform") -> "Transform":
        return Transform(self.scale * outer.scale, *outer((self.x, self.y)))

    def resample(self, picture: Array, width: int, height: int) -> Array:
        """Make the copy. What lies outside the picture is black."""
        step = int(self.scale)
        if step > 1 and min(picture.shape[:2]) >= step:
            # Averaging whole blocks first is quick, and keeps fine detail from aliasing.
            rows, columns = picture.shape[0] // step, picture.shape[1] // step
            blocks = picture[: rows * step, : columns * step]
            picture = cv2.resize(blocks, (columns, rows), interpolation=cv2.INTER_AREA)
            self = self.then(Transform.reduction(step).inverse)
        matrix = np.array([[self.scale, 0, self.x], [0, self.scale, self.y]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(picture, matrix, (width, height), flags=flags)
