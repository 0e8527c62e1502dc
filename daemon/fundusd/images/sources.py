"""Reading what a Python program has in hand: a path, a data set, a Pillow image or an array."""

import copy
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from PIL import Image

from fundus_detector.arrays import Array
from fundus_detector.transform import UPRIGHT, Axes, Transform
from fundusd.errors import UnreadableError, reading
from fundusd.images.image_file import samples_of
from fundusd.images.photograph import Photograph, photograph_in, read_photograph
from fundusd.images.raster import to_raster
from fundusd.limits import check_pixels

if TYPE_CHECKING:
    from pydicom import Dataset

Source: TypeAlias = "str | os.PathLike[str] | Dataset | Image.Image | Array"
Reader = Callable[[int | None], Photograph]
"""Reads one photograph, given the `min_width` of `read_photograph`."""

_EXIF_AXES: dict[int, Axes] = {
    2: ((-1, 0), (0, 1)),
    3: ((-1, 0), (0, -1)),
    4: ((1, 0), (0, -1)),
    5: ((0, 1), (1, 0)),
    6: ((0, -1), (1, 0)),
    7: ((0, -1), (-1, 0)),
    8: ((0, 1), (-1, 0)),
}


def reader_for(source: Source) -> Reader:
    """Give a reader of the source as it is now. What is in memory is copied, and never changed."""
    if isinstance(source, str | os.PathLike):
        path = Path(source).absolute()
        return partial(_read_file, path, _edition(path))
    if isinstance(source, np.ndarray):
        if source.ndim < 2 or source.shape[2:] not in ((), (3,), (4,)):
            raise UnreadableError(f"an array must be (rows, columns, 3), not {source.shape}")
        check_pixels(source.shape[1], source.shape[0])
        return partial(_read_samples, source.copy(), UPRIGHT)
    if isinstance(source, Image.Image):
        with reading("the picture"):
            samples, orientation = samples_of(source)
        # The pixels stay as they are, so that points and masks fit the caller's image.
        return partial(_read_samples, samples, _EXIF_AXES.get(orientation, UPRIGHT))
    from pydicom import Dataset

    if not isinstance(source, Dataset):
        raise TypeError(
            "A photograph must be a path, a pydicom data set, a Pillow image or a numpy array, "
            f"not {type(source).__name__}."
        )
    return partial(_read_dataset, copy.deepcopy(source))


def _edition(path: Path) -> tuple[int, int]:
    file = path.stat()
    return file.st_size, file.st_mtime_ns


def _read_file(path: Path, edition: tuple[int, int], min_width: int | None) -> Photograph:
    if _edition(path) != edition:
        raise UnreadableError("the file has changed since it was analysed")
    return read_photograph(path, min_width)


def _read_samples(samples: Array, axes: Axes, min_width: int | None) -> Photograph:
    raster = to_raster(samples, min_width)
    to_source = Transform.reduction(raster.reduction)
    return Photograph(raster.pixels, to_source, raster.width, raster.height, None, axes=axes)


def _read_dataset(dataset: "Dataset", min_width: int | None) -> Photograph:
    dataset = copy.deepcopy(dataset)  # Decoding takes the pixel data out.
    dataset.ensure_file_meta()
    return photograph_in(dataset, min_width)
