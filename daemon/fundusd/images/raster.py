"""Bringing decoded samples of any depth to reduced 8-bit RGB."""

from dataclasses import dataclass

import cv2
import numpy as np

from fundus_detector.arrays import Array, Pixels
from fundusd.errors import UnreadableError


@dataclass(frozen=True, eq=False)
class Raster:
    """8-bit RGB pixels, each of which stands for `reduction` by `reduction` of the source's."""

    pixels: Pixels
    reduction: int
    width: int
    """Of the source, as is `height`."""
    height: int


def choose_reduction(width: int, height: int, min_width: int | None) -> int:
    """Return the largest of 1, 2, 4 and 8 that leaves the longer side `min_width` pixels.

    A JPEG decoder gives these at no cost. Other formats follow, so that they look alike.
    """
    if min_width is None:
        return 1
    fitting = (
        f for f in (8, 4, 2) if max(width, height) // f >= min_width and min(width, height) >= f
    )
    return next(fitting, 1)


def to_raster(samples: Array, min_width: int | None, *, ycbcr: bool = False) -> Raster:
    """Reduce samples, and convert them to 8-bit RGB.

    `samples` is (rows, columns), or has 3 colours, or 3 colours and alpha.
    """
    if samples.dtype.kind != "u" or samples.dtype.itemsize > 2:
        raise UnreadableError(f"samples of type {samples.dtype} are not supported")
    if samples.shape[2:] not in ((), (3,), (4,)):
        raise UnreadableError("its pixels are neither grey nor colour")
    samples = samples.astype(samples.dtype.newbyteorder("="), copy=False)
    ycbcr &= samples.ndim == 3
    height, width = samples.shape[:2]
    reduction = choose_reduction(width, height, min_width)
    if reduction > 1:
        rows, columns = height // reduction, width // reduction
        blocks = samples[: rows * reduction, : columns * reduction]
        samples = cv2.resize(blocks, (columns, rows), interpolation=cv2.INTER_AREA)
    if samples.ndim == 2:
        samples = cv2.cvtColor(samples, cv2.COLOR_GRAY2RGB)
    elif samples.shape[2] == 4:
        opacity = samples[..., 3:] / np.float32(max(samples[..., 3].max(), 1))
        samples = np.rint(samples[..., :3] * opacity).astype(samples.dtype)
    if samples.dtype.itemsize == 2:
        # Headers overstate the bits in use, and burnt-in text may be brighter than the rest.
        top = np.percentile(samples[::4, ::4].max(axis=2), 98)
        full = next(2**bits - 1 for bits in (8, 10, 12, 14, 16) if top < 2**bits)
        samples = cv2.convertScaleAbs(samples, alpha=255 / full)
    if ycbcr:
        samples = cv2.cvtColor(samples[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB)
    return Raster(np.ascontiguousarray(samples), reduction, width, height)
