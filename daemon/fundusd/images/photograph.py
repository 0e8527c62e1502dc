"""The one reader of files: DICOM and pictures, told apart by their content."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from fundus_detector.arrays import Pixels
from fundus_detector.transform import UPRIGHT, Axes, Transform
from fundusd.errors import UnreadableError, reading
from fundusd.images.formats import first_bytes, is_dicom
from fundusd.images.image_file import decode_image_file
from fundusd.images.raster import Raster
from fundusd.limits import check_bytes

if TYPE_CHECKING:
    from pydicom import Dataset


@dataclass(frozen=True, eq=False)
class Photograph:
    pixels: Pixels
    """Upright, square, and perhaps reduced."""
    to_source: Transform
    width: int
    """Of the source, as is `height`."""
    height: int
    header: "Dataset | None"
    """None for an image file."""
    header_side: str | None = None
    axes: Axes = UPRIGHT
    """The directions in the pixels of the patient's left and feet, as far as the header says."""
    pixel_aspect: float = 1.0
    """A source pixel's height over its width. `to_source` leads to square pixels of that width."""


def read_photograph(path: Path, min_width: int | None = None) -> Photograph:
    """Read a file, reduced as far as leaves its longer side `min_width` pixels.

    Raises `UnreadableError`, `NotAPhotographError` or `OSError`.
    """
    size = path.stat().st_size
    if path.is_dir():
        raise UnreadableError("it is a folder that cannot be listed")
    check_bytes(size)
    if not size:
        raise UnreadableError("the file is empty")
    if is_dicom(first_bytes(path)):
        return _read_dicom(path, min_width)
    return _upright(*decode_image_file(path.read_bytes(), min_width))


def _read_dicom(path: Path, min_width: int | None) -> Photograph:
    # pydicom takes as long to import as six photographs take to analyse.
    from fundusd.header import read_dicom

    return photograph_in(read_dicom(path), min_width)


def photograph_in(header: "Dataset", min_width: int | None) -> Photograph:
    """Decode a DICOM data set as `read_photograph` does, and take the pixel data out of it."""
    from fundusd.header import header_side, pixel_aspect
    from fundusd.images.orientation import patient_axes
    from fundusd.images.pixel_data import decode_pixels
    from fundusd.images.scope import check_scope

    if "SOPClassUID" not in header and "DirectoryRecordSequence" not in header:
        # pydicom drops the whole data set when a file ends inside its compressed pixels.
        raise UnreadableError("the DICOM data set is cut off or has no SOP Class UID")
    with reading("the DICOM header"):
        check_scope(header)
    with reading("the pixel data"):
        raster = decode_pixels(header, min_width)
    del header.PixelData
    if (aspect := pixel_aspect(header)) != 1 and len(raster.pixels) > 1:
        raster = replace(raster, pixels=cv2.resize(raster.pixels, None, fx=1, fy=aspect))
    return replace(
        _upright(raster, 1),
        header=header,
        header_side=header_side(header),
        axes=patient_axes(header),
        pixel_aspect=aspect,
    )


def _upright(raster: Raster, orientation: int) -> Photograph:
    """Apply an EXIF orientation. Reducing drops a last part block, which a flip brings first."""
    pixels, width, height = raster.pixels, raster.width, raster.height
    left = top = -0.5
    if orientation in (5, 6, 7, 8):
        pixels, width, height = pixels.transpose(1, 0, 2), height, width
    if orientation in (2, 3, 6, 7):
        pixels, left = pixels[:, ::-1], left + width % raster.reduction
    if orientation in (3, 4, 7, 8):
        pixels, top = pixels[::-1], top + height % raster.reduction
    to_source = Transform.reduction(raster.reduction, left, top)
    return Photograph(np.ascontiguousarray(pixels), to_source, width, height, None)
