"""Pictures that are not DICOM, in any format that Pillow reads."""

import io
import math
from contextlib import suppress
from itertools import islice
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image, JpegImagePlugin, UnidentifiedImageError

from fundus_detector.arrays import Array
from fundusd.errors import TooLargeError, UnreadableError, reading
from fundusd.images.formats import NO_PICTURES, is_jpeg, undecodable_format
from fundusd.images.jpeg import decode_jpeg
from fundusd.images.raster import Raster, to_raster
from fundusd.limits import PIXELS, check_pixels

_TIFF = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
_MOST_PAGES = 64
_SEVERAL = "it holds several pictures; save each as a file of its own"


def decode_image_file(data: bytes, min_width: int | None) -> tuple[Raster, int]:
    """Decode a file's one picture, and give the EXIF orientation that is still to be applied."""
    if is_jpeg(data):
        with reading("the JPEG data"):
            raster = decode_jpeg(data, min_width)
        with suppress(Exception):  # Pillow opens fewer kinds of JPEG than can be decoded.
            return raster, _orientation(JpegImagePlugin.JpegImageFile(io.BytesIO(data)))
        return raster, 1
    if data.startswith(_TIFF) and not undecodable_format(data):
        with reading("the TIFF data"):
            samples, orientation = _decode_tiff(data)
            return to_raster(samples, min_width), orientation
    with reading("the picture"):
        image = _open(data)
    with reading(f"the {image.format} data"):
        if getattr(image, "is_animated", False) and image.format != "PSD":  # Those are layers.
            raise UnreadableError(_SEVERAL)
        check_pixels(*image.size)
        samples = _by_opencv(data) if image.format in ("PNG", "PPM") else _by_pillow(image)
        return to_raster(samples, min_width), _orientation(image) if "exif" in image.info else 1


def samples_of(image: Image.Image) -> tuple[Array, int]:
    """Give an open image's samples, and the EXIF orientation that is still to be applied."""
    check_pixels(*image.size)
    return _by_pillow(image), _orientation(image)


def _open(data: bytes) -> Image.Image:
    try:
        if (image := Image.open(io.BytesIO(data))).format not in NO_PICTURES:
            return image
        name: str | None = image.format
    except Image.DecompressionBombError:
        raise TooLargeError(f"it is past the limit of {PIXELS // 10**6} megapixels") from None
    except UnidentifiedImageError:
        name = undecodable_format(data)
    if name:
        raise UnreadableError(f"its format, {name}, cannot be read; save it as JPEG, PNG or TIFF")
    raise UnreadableError("not a DICOM file or a picture, or its header is damaged")


def _orientation(image: Image.Image) -> int:
    """Damaged EXIF data turns nothing, as in any viewer."""
    with suppress(Exception):
        return int(image.getexif()[ExifTags.Base.Orientation])
    return 1


def _by_pillow(image: Image.Image) -> Array:
    if image.mode.startswith(("I", "F")):  # Converting would clip these at 255.
        return np.asarray(image)
    return np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))


def _by_opencv(data: bytes) -> Array:
    """Pillow keeps only the high byte of a 16-bit colour, where a 12-bit camera has little."""
    samples = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if samples is None:
        raise ValueError("OpenCV cannot decode it")
    if samples.ndim == 3:
        order = cv2.COLOR_BGR2RGB if samples.shape[2] == 3 else cv2.COLOR_BGRA2RGBA
        cv2.cvtColor(samples, order, dst=samples)
    return samples


def _decode_tiff(data: bytes) -> tuple[Array, int]:
    """tifffile finds the picture among its thumbnails, and keeps all 16 bits of a colour."""
    import tifffile

    with tifffile.TiffFile(io.BytesIO(data)) as file:
        page = _full_page([*islice(file.pages, _MOST_PAGES)])
        check_pixels(page.imagewidth, page.imagelength)
        if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > len(data):
            raise UnreadableError("the TIFF data is cut off")
        if page.photometric in (tifffile.PHOTOMETRIC.CFA, tifffile.PHOTOMETRIC.LINEAR_RAW):
            raise UnreadableError("it is a camera's raw data; save it as JPEG, PNG or plain TIFF")
        if page.photometric != tifffile.PHOTOMETRIC.RGB and not page.is_subifd:
            (image := _open(data)).seek(page.index)
            check_pixels(*image.size)
            return _by_pillow(image), 1  # Pillow has turned it.
        colour = page.photometric == tifffile.PHOTOMETRIC.RGB or page.is_jfif
        if not (colour and page.samplesperpixel in (3, 4) and page.imagedepth == 1):
            raise UnreadableError("its samples are not those of one RGB picture")
        check_pixels(math.prod(page.chunks) // page.samplesperpixel or 1, 1)
        samples = np.moveaxis(page.asarray(maxworkers=1), page.axes.index("S"), -1)
        has_alpha = any(page.extrasamples)
        return samples[..., : 3 + has_alpha], page.tags.valueof("Orientation", 1)


def _full_page(pages: list[Any]) -> Any:
    """The largest. Any other must be marked as reduced or as a mask, or be far smaller."""
    pages += [below for page in pages for below in islice(page.pages or (), _MOST_PAGES)]
    areas = [page.imagewidth * page.imagelength for page in pages]
    full = [
        page
        for page, area in zip(pages, areas, strict=True)
        if 4 * area > max(areas) and not (page.is_reduced or page.is_mask)
    ]
    if len(full) > 1:
        raise UnreadableError(_SEVERAL)
    if not full:
        raise UnreadableError("it holds no full picture, or is cut off before it")
    return full[0]
