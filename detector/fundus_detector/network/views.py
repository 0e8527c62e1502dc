"""What the networks are shown, the same in training and in use."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from fundus_detector.arrays import Array, Pixels, Point
from fundus_detector.fan import unroll
from fundus_detector.field import Field
from fundus_detector.landmarks import circle
from fundus_detector.transform import UPRIGHT, Axes, Transform

SQUARE = 512
"""The field is cut out as a square of this size. Lengths in this package are in its pixels."""
SKETCH = 192
"""The scout sees the whole field at this size."""
OVERVIEW = 256
OVERVIEW_STRIDE = 8
CLOSE_UP = 160
DISC_WINDOW = 1.9
"""Side of the disc's close-up, in disc diameters."""
MACULA = 112
MACULA_STRIDE = 4
MACULA_WINDOW = 0.95
"""Side of the fovea's close-up, in distances from disc to fovea."""
ASSESSED = 320
FLAWS = "blur", "dark", "bright", "shadow", "glare"
"""What the assessor tells apart in a photograph that is not clear."""
FAN = 160, 224
"""Rows and columns of half an arch, unrolled."""
FAN_STRIDE = 2
USUAL_SPAN = 0.37
"""The distance from disc to fovea in a 45° photograph, in field widths."""


FROM_OVERVIEW = Transform.reduction(SQUARE / OVERVIEW)
_APERTURE = np.array(circle(((SQUARE - 1) / 2,) * 2, SQUARE / 2, 96))


@dataclass(frozen=True, eq=False)
class View:
    """A square picture of the field or of a part of it, the field within that, and the way back."""

    square: Pixels
    field: Field
    to_source: Transform

    @cached_property
    def overview(self) -> Pixels:
        """The square at the locator's size."""
        return cv2.resize(self.square, (OVERVIEW, OVERVIEW), interpolation=cv2.INTER_AREA)

    @cached_property
    def overview_mask(self) -> Array:
        """The field at the locator's size."""
        return self.field.transformed(FROM_OVERVIEW.inverse).mask(OVERVIEW, OVERVIEW)


def cut_square(rgb: Pixels, field: Field, size: int = SQUARE, axes: Axes = UPRIGHT) -> View:
    """The whole field, in a square with these axes."""
    turn = Transform(axes=axes)
    turned = field.transformed(turn.inverse)
    to_source = Transform.window(turn(turned.centre), max(turned.width, turned.height), size, axes)
    square = to_source.resample(rgb, size, size)
    return View(square, field.transformed(to_source.inverse), to_source)


def cut_pole(rgb: Pixels, field: Field, centre: Point, side: float, axes: Axes) -> View:
    """A square with these axes, masked as if a camera had been aimed at its middle."""
    to_source = Transform.window(centre, side, SQUARE, axes)
    inner = field.transformed(to_source.inverse).within(_APERTURE)
    square = to_source.resample(rgb, SQUARE, SQUARE)
    return View(cv2.copyTo(square, inner.mask(SQUARE, SQUARE)), inner, to_source)


def standardise(rgb: Pixels, inside: Array) -> Array:
    """(rows, columns, 3), float32, free of exposure and colour cast; 0 outside the field."""
    (red, green, blue), deviations = (
        part.ravel().tolist() for part in cv2.meanStdDev(rgb, mask=inside)
    )
    gain = 1 / (math.hypot(*deviations) / math.sqrt(3) + 2)
    matrix = np.array([[1, 0, 0, -red], [0, 1, 0, -green], [0, 0, 1, -blue]]) * gain
    return cv2.copyTo(cv2.transform(rgb.astype(np.float32), matrix), inside)


def as_exposed(rgb: Pixels, inside: Array) -> Array:
    """(rows, columns, 3), float32, about -2 to 2, with its exposure kept; 0 outside the field."""
    return cv2.copyTo(cv2.addWeighted(rgb, 1 / 64, rgb, 0, -1.8, dtype=cv2.CV_32F), inside)


def fan_view(rgb: Pixels, inside: Array, grid: Array) -> Array:
    """The tracer's input."""
    return standardise(unroll(rgb, grid), unroll(inside, grid, cv2.INTER_NEAREST))


def cell_centres(count: int, stride: float) -> Array:
    """Where each row or column of a heat map lies in the picture that it covers."""
    return np.arange(count, dtype=np.float32) * stride + (stride - 1) / 2
