"""JPEG streams, from image files and DICOM frames alike."""

import re
import struct
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import simplejpeg

from fundus_detector.arrays import Array, Pixels
from fundusd.errors import UnreadableError
from fundusd.images.raster import Raster, choose_reduction, to_raster
from fundusd.limits import check_pixels

_END = b"\xff\xd9"
_MARKER = re.compile(rb"\xff([^\x00\xff])(..)", re.DOTALL)
_LOSSY, _LOSSLESS, _JPEG_LS = (0xC0, 0xC1, 0xC2, 0xC9, 0xCA), 0xC3, 0xF7
_CUT_OFF = "the JPEG data is cut off or damaged"


@dataclass(frozen=True)
class Frame:
    """A JPEG's frame header. Its `marker` names the coding process."""

    marker: int
    bits: int
    height: int
    width: int
    components: int


def read_frame(stream: bytes) -> Frame:
    """Parse the frame header of a JPEG or JPEG-LS stream, without decoding any pixels."""
    position = 2
    while found := _MARKER.search(stream, position):
        marker = found[1][0]
        if marker in (*_LOSSY, _LOSSLESS, _JPEG_LS) and len(stream) >= found.end() + 6:
            return Frame(marker, *struct.unpack_from(">BHHB", stream, found.end()))
        position = found.start(2) + max(2, int.from_bytes(found[2]))
    raise UnreadableError("the JPEG data has no frame header")


def decode_jpeg(stream: bytes, min_width: int | None, *, ycbcr: bool = False) -> Raster:
    """Decode a JPEG or JPEG-LS stream, reduced as far as `min_width` allows.

    A lossy stream says how its colours are coded; for a lossless one, `ycbcr` does.
    """
    frame = read_frame(stream)
    check_pixels(frame.width, frame.height)
    if frame.components not in (1, 3, 4):
        raise UnreadableError(f"the JPEG data has {frame.components} colour components")
    if (
        frame.marker in _LOSSY
        and frame.bits == 8
        and (raster := _reduced(stream, frame, min_width))
    ):
        return raster
    import imagecodecs

    if frame.marker == _JPEG_LS:
        return to_raster(imagecodecs.jpegls_decode(stream), min_width, ycbcr=ycbcr)
    space = "RGB" if frame.marker == _LOSSLESS and frame.components == 3 else None

    def decode(data: bytes) -> Array:
        return np.asarray(imagecodecs.jpeg8_decode(data, colorspace=space, outcolorspace=space))

    return to_raster(_whole(decode, stream), min_width, ycbcr=ycbcr and frame.marker == _LOSSLESS)


def _reduced(stream: bytes, frame: Frame, min_width: int | None) -> Raster | None:
    """Decode and reduce in one step. None for a harmless oddity, such as stray bytes.

    libjpeg gives a warning for those and for lost data alike, so only its words tell them apart.
    """
    reduction = choose_reduction(frame.width, frame.height, min_width)
    rows, columns = -(-frame.height // reduction), -(-frame.width // reduction)
    size = {"min_height": rows, "min_width": columns} if reduction > 1 else {}
    try:
        pixels = simplejpeg.decode_jpeg(stream + _END, "RGB", strict=True, **size)
    except ValueError as warning:
        if frame.components == 4 or re.search(
            "(?i)premature|bad huffman|instead of RST", str(warning)
        ):
            raise UnreadableError(_CUT_OFF) from warning
        return None
    whole_blocks = pixels[: frame.height // reduction, : frame.width // reduction]
    return Raster(np.ascontiguousarray(whole_blocks), reduction, frame.width, frame.height)


def _whole(decode: Callable[[bytes], Array], stream: bytes) -> Array:
    """Decode with a decoder that silently makes up what is missing.

    A whole stream gives the same picture whatever follows its last byte; a cut one does not.
    """
    body = stream.rstrip(b"\0").removesuffix(_END).rstrip(b"\xff")
    if _END not in stream[-8:]:
        body = stream
    pixels = decode(body + _END)
    if not np.array_equal(pixels, decode(body + b"\x55" * 256 + _END)):
        raise UnreadableError(_CUT_OFF)
    return pixels


def encode_picture(picture: Pixels) -> bytes:
    """Write RGB pixels as a baseline JPEG."""
    return bytes(simplejpeg.encode_jpeg(picture, quality=88, colorsubsampling="422"))
