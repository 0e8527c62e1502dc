"""Square cut-outs of the disc, the macula and the field, at a standard scale."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from fundus_detector import anatomy
from fundus_detector.arrays import Array, Pixels, Point
from fundus_detector.landmarks import Landmarks
from fundus_detector.transform import UPRIGHT, Axes, Transform
from fundus_detector.zones import RADII_MM

_DISC_DIAMETERS = 3
_LARGEST = 8192


@dataclass(frozen=True, eq=False)
class Crop:
    """A cut-out, and the way between its pixels and the source's."""

    pixels: Pixels = field(repr=False)
    """(size, size, 3), uint8. What lies outside the photograph is black."""
    matrix: Array
    """(2, 3): takes (x, y, 1) of the crop to (x, y) of the source."""

    def to_source(self, points: ArrayLike) -> Array:
        """Move one (x, y), or an (n, 2) array of them, from the crop to the source."""
        return np.asarray(np.asarray(points) @ self.matrix[:, :2].T + self.matrix[:, 2])

    def from_source(self, points: ArrayLike) -> Array:
        """Move one (x, y), or an (n, 2) array of them, from the source to the crop."""
        steps = np.asarray(points) - self.matrix[:, 2]
        return np.asarray(steps @ np.linalg.inv(self.matrix[:, :2]).T)


def crop(
    rgb: Pixels,
    landmarks: Landmarks,
    name: str,
    size: int = 512,
    *,
    level: bool = False,
    side: str | None = None,
    axes: Axes = UPRIGHT,
) -> Crop:
    """Cut "disc", "macula" or "field" out of a photograph with square pixels.

    `level` turns it until disc and fovea lie level. `side`, "L" or "R", mirrors the other eye.
    `axes` are the directions in `rgb` of the patient's left and feet.
    """
    if not 1 <= size <= _LARGEST:
        raise ValueError(f"A crop's size must be from 1 to {_LARGEST} pixels, not {size}.")
    if side not in (None, "L", "R"):
        raise ValueError(f'side must be "L" or "R", not {side!r}.')
    square = landmarks.on_pixels(1)
    centre, span = _extent(square, name)
    right, down = anatomy.levelled(square, axes[0]) if level else axes
    if side:
        if square.side is None:
            raise anatomy.LandmarkError("the side is unknown or in dispute")
        if square.side.value != side:
            right = -right[0], -right[1]
    window = Transform.window(centre, span, size, (right, down))
    matrix = np.column_stack([np.transpose(window.axes) * window.scale, (window.x, window.y)])
    matrix[1] = (matrix[1] + [0, 0, 0.5]) / landmarks.pixel_aspect - [0, 0, 0.5]
    return Crop(window.resample(rgb, size, size), matrix)


def _extent(landmarks: Landmarks, name: str) -> tuple[Point, float]:
    """A crop's centre, and the length of its side."""
    if name == "disc":
        disc = anatomy.known_disc(landmarks)
        return disc.point, _DISC_DIAMETERS * disc.diameter
    if name == "macula":
        span = 2 * RADII_MM[-1] * anatomy.pixels_per_mm(landmarks)
        return anatomy.seen_fovea(landmarks).point, span
    if name != "field":
        raise ValueError(f'There is no crop "{name}". Choose from: disc, macula, field.')
    if (aperture := landmarks.aperture) is None:
        raise anatomy.LandmarkError("no field was found")
    return (aperture.x, aperture.y), aperture.diameter
