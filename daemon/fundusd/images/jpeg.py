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

_START, _END = b"\xff\xd8", b"\xff\xd9"
_MARKER = re.compile(rb"\xff([^\x00\x01\xd0-\xd8\xff])(..)", re.DOTALL)
_LOSSY, _LOSSLESS, _JPEG_LS = (0xC0, 0xC1, 0xC2, 0xC9, 0xCA), 0xC3, 0xF7
_SCAN, _APPLICATION = 0xDA, range(0xE0, 0xF0)
_ADOBE = b"\xff\xee\0\x0eAdobe\0\x64\0\0\0\0"
"""With one more byte, 0 for RGB or 1 for YCbCr, it tells libjpeg how the colours are coded."""
_MOST_SEGMENTS = 10_000
_CUT_OFF = "the JPEG data is cut off or damaged"


@dataclass(frozen=True)
class Frame:
    """What a JPEG's header says of its picture. Its `marker` names the coding process."""

    marker: int
    bits: int
    height: int
    width: int
    components: int
    ycbcr: bool | None
    """Whether its three components are YCbCr or RGB; None if the stream does not say."""


def read_frame(stream: bytes) -> Frame:
    """Parse the header of a JPEG or JPEG-LS stream, without decoding any pixels."""
    segments, _ = _split(stream)
    for segment in segments:
        if segment[1] in (*_LOSSY, _LOSSLESS, _JPEG_LS) and len(segment) >= 10:
            bits, height, width, components = struct.unpack_from(">BHHB", segment, 4)
            ycbcr = _says_ycbcr(segment, segments) if len(segment) == 19 else None
            return Frame(segment[1], bits, height, width, components, ycbcr)
    raise UnreadableError("the JPEG data has no frame header of a known coding process")


def _split(stream: bytes) -> tuple[list[bytes], int]:
    """The segments before the first scan, less any stray bytes, and where that scan starts."""
    segments, position = list[bytes](), 2
    while (found := _MARKER.search(stream, position)) and found[1][0] != _SCAN:
        position = found.start(2) + max(2, int.from_bytes(found[2]))
        segments.append(stream[found.start() : position])
        if len(segments) > _MOST_SEGMENTS:
            raise UnreadableError(_CUT_OFF)
    return segments, found.start() if found else len(stream)


def _says_ycbcr(frame: bytes, segments: list[bytes]) -> bool | None:
    """Weigh the signs in a frame header of three components, and in the segments around it."""
    names, sampling, tables = frame[10::3], frame[11::3], frame[12::3]
    if frame[1] == _JPEG_LS:
        return None
    if len(set(sampling)) > 1:
        return True
    for segment in segments:
        if segment[1] == 0xEE and segment[4:9] == b"Adobe" and len(segment) > 15:
            return bool(segment[15])
    if names.upper() == b"RGB":
        return False
    # JFIF is always YCbCr, numbered so, and with a table for luma and another for chroma.
    is_jfif = any(segment[4:9] == b"JFIF\0" for segment in segments)
    if frame[1] in _LOSSY and (is_jfif or (names == b"\1\2\3" and tables[0] != tables[1])):
        return True
    return None


def decode_jpeg(stream: bytes, min_width: int | None, *, ycbcr: bool | None = None) -> Raster:
    """Decode a JPEG or JPEG-LS stream, reduced as far as `min_width` allows.

    `ycbcr` counts where the stream does not say. Without either, only a lossy stream is YCbCr.
    """
    frame = read_frame(stream)
    check_pixels(frame.width, frame.height)
    if frame.components not in (1, 3, 4):
        raise UnreadableError(f"the JPEG data has {frame.components} colour components")
    lossy = frame.marker in _LOSSY
    ycbcr = next(said for said in (frame.ycbcr, ycbcr, lossy) if said is not None)
    if frame.components == 3 and frame.marker != _JPEG_LS:
        # libjpeg converts the colours of a lossy stream only, and would guess at their coding.
        segments, scan = _split(stream)
        needed = (segment for segment in segments if segment[1] not in _APPLICATION)
        coding = bytes([lossy and ycbcr])
        stream = b"".join([_START, _ADOBE, coding, *needed, memoryview(stream)[scan:]])
    if lossy and frame.bits == 8 and (raster := _reduced(stream, frame, min_width)):
        return raster
    return to_raster(jpeg_samples(stream, frame), min_width, ycbcr=ycbcr and not lossy)


def jpeg_samples(stream: bytes, frame: Frame) -> Array:
    """Decode a stream at its full size and depth."""
    import imagecodecs

    if frame.marker == _JPEG_LS:
        return np.asarray(imagecodecs.jpegls_decode(stream))
    return _whole(lambda data: np.asarray(imagecodecs.jpeg8_decode(data)), stream)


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
