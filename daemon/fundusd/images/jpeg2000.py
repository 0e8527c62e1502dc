"""JPEG 2000 streams, from DICOM frames."""

import io
import struct
from dataclasses import dataclass, replace

import cv2
import numpy as np

from fundus_detector.arrays import Array
from fundusd.errors import UnreadableError
from fundusd.images.raster import Raster, choose_reduction, to_raster

_PLAIN_COLOUR = b"\x07\x01\x01" * 3
"""Three components of 8 unsigned bits, none subsampled."""


@dataclass(frozen=True)
class Layout:
    """What a JPEG 2000 stream's main header says of its picture."""

    size: tuple[int, int]
    has_colour_transform: bool
    halvings: int
    """How often the decoder can halve it, at a saving. 0 for any stream out of the ordinary."""


def read_layout(stream: bytes) -> Layout:
    """Parse a stream's main header, without decoding any pixels."""
    start = stream.find(b"\xff\x4f\xff\x51")
    if start < 0:
        raise UnreadableError("the JPEG 2000 data has no size marker")
    right, bottom, left, top, components = struct.unpack_from(">4I16xH", stream, start + 8)
    if components not in (1, 3):
        raise UnreadableError(f"the JPEG 2000 data has {components} colour components")
    style = stream.find(b"\xff\x52", start + 42 + 3 * components)
    ordinary = not (start or left or top) and stream[42:51] == _PLAIN_COLOUR
    return Layout(
        (right - left, bottom - top), bool(stream[style + 8]), stream[style + 9] * ordinary
    )


def decode_jpeg_2000(
    stream: bytes, layout: Layout, min_width: int | None, *, ycbcr: bool
) -> Raster:
    """Decode a stream, reduced as far as `min_width` allows."""
    # With its own colour transform, the stream decodes to RGB whatever the header says.
    ycbcr &= not layout.has_colour_transform
    (width, height), reduction = layout.size, choose_reduction(*layout.size, min_width)
    if (
        1 < reduction <= 2**layout.halvings
        and (samples := _reduced(stream, layout, reduction)) is not None
    ):
        return replace(
            to_raster(samples, None, ycbcr=ycbcr), reduction=reduction, width=width, height=height
        )
    return to_raster(jpeg_2000_samples(stream), min_width, ycbcr=ycbcr)


def jpeg_2000_samples(stream: bytes) -> Array:
    """Decode a stream at its full size and depth."""
    import imagecodecs

    return np.asarray(imagecodecs.jpeg2k_decode(stream))


def _reduced(stream: bytes, layout: Layout, reduction: int) -> Array | None:
    """The quick way, which leaves out the finest wavelets. None where only the other will do."""
    from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile

    width, height = layout.size
    try:
        image = Jpeg2KImageFile(io.BytesIO(stream))
        image.reduce = reduction.bit_length() - 1
        # Pillow rounds the reduced size to the nearest, and its decoder rounds it up.
        image._size = width + -width % reduction, height + -height % reduction
        samples = np.asarray(image)
    except (OSError, SyntaxError):
        return None
    # A wavelet's sample lies on its block's first pixel, and a raster's on the block's middle.
    shift = (reduction - 1) / (2 * reduction)
    weights = np.array([0, 1 - shift, shift])
    centred = cv2.sepFilter2D(samples, -1, weights, weights, borderType=cv2.BORDER_REPLICATE)
    return centred[: height // reduction, : width // reduction]
