"""What the networks are shown, the same in training and in use."""

import math

import cv2
import numpy as np

from fundus_detector.arrays import Array, Pixels
from fundus_detector.fan import unroll
from fundus_detector.field import Field
from fundus_detector.transform import Transform

SQUARE = 512
"""The field is cut out as a square of this size. Lengths in this package are in its pixels."""
OVERVIEW = 256
OVERVIEW_STRIDE = 8
CLOSE_UP = 160
DISC_WINDOW = 1.9
"""Side of the disc's close-up, in disc diameters."""
MACULA = 112
MACULA_STRIDE = 4
MACULA_WINDOW = 0.95
"""Side of the fovea's close-up, in distances from disc to fovea."""
FAN = 160, 224
"""Rows and columns of half an arch, unrolled."""
FAN_STRIDE = 2


def cut_square(rgb: Pixels, field: Field, size: int = SQUARE) -> tuple[Pixels, Field, Transform]:
    """The field as a square picture, the field within that, and the way back."""
    to_source = Transform.window(field.centre, max(field.width, field.height), size)
    square = to_source.resample(rgb, size, size)
    return square, field.transformed(to_source.inverse), to_source


def halved(picture: Array) -> Array:
    return cv2.resize(picture, (OVERVIEW, OVERVIEW), interpolation=cv2.INTER_AREA)


def standardise(rgb: Pixels, inside: Array) -> Array:
    """(rows, columns, 3), float32, free of exposure and colour cast; 0 outside the field."""
    (red, green, blue), deviations = (
        part.ravel().tolist() for part in cv2.meanStdDev(rgb, mask=inside)
    )
    gain = 1 / (math.hypot(*deviations) / math.sqrt(3) + 2)
    matrix = np.array([[1, 0, 0, -red], [0, 1, 0, -green], [0, 0, 1, -blue]]) * gain
    return cv2.copyTo(cv2.transform(rgb.astype(np.float32), matrix), inside)


def fan_view(rgb: Pixels, inside: Array, grid: Array) -> Array:
    """The tracer's input."""
    return standardise(unroll(rgb, grid), unroll(inside, grid, cv2.INTER_NEAREST))


def cell_centres(size: int, stride: int) -> Array:
    """Where each row or column of a heat map lies in the network's input."""
    return np.arange(size // stride, dtype=np.float32) * stride + (stride - 1) / 2
