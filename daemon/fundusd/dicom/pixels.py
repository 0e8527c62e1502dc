"""The one frame of a DICOM photograph, in any transfer syntax."""

import struct
from typing import Any

from pydicom import Dataset, uid
from pydicom.encaps import generate_fragments
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import apply_color_lut

from fundusd.dicom.read import number, text
from fundusd.errors import UnreadableError
from fundusd.jpeg import decode_jpeg, read_frame
from fundusd.limits import check_pixels
from fundusd.raster import Raster, to_raster


def decode_pixels(dataset: Dataset, min_width: int | None) -> Raster:
    if not dataset.get("PixelData"):
        raise UnreadableError("it has no Pixel Data (7FE0,0010), or is cut off before its end")
    size = number(dataset, "Columns"), number(dataset, "Rows")
    check_pixels(*size)
    syntax = dataset.file_meta.TransferSyntaxUID
    ycbcr = text(dataset, "PhotometricInterpretation") in ("YBR_FULL", "YBR_FULL_422")
    if syntax in (*uid.UncompressedTransferSyntaxes, uid.RLELossless):
        return _decode_native(dataset, size, min_width, ycbcr=ycbcr)
    if not syntax.is_transfer_syntax:
        raise UnreadableError("its transfer syntax is private, and cannot be decoded")
    # The first item is the offset table, which a single frame has no need of.
    _, *fragments = generate_fragments(dataset.PixelData)
    stream = b"".join(fragments)
    if syntax in (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes):
        frame = read_frame(stream)
        _check_size(size, (frame.width, frame.height))
        return decode_jpeg(stream, min_width, ycbcr=ycbcr)
    if syntax in uid.JPEG2000TransferSyntaxes:
        return _decode_jpeg_2000(stream, size, min_width, ycbcr=ycbcr)
    raise UnreadableError(f"its transfer syntax, {syntax.name}, cannot be decoded")


def _check_size(header: tuple[int, int], stream: tuple[int, int]) -> None:
    if header != stream:
        raise UnreadableError(
            "Columns and Rows say {} by {}, but the pixel data is {} by {}".format(*header, *stream)
        )


def _decode_native(
    dataset: Dataset, size: tuple[int, int], min_width: int | None, *, ycbcr: bool
) -> Raster:
    syntax, colours = (
        dataset.file_meta.TransferSyntaxUID,
        text(dataset, "PhotometricInterpretation"),
    )
    samples, bits = number(dataset, "SamplesPerPixel"), number(dataset, "BitsAllocated")
    if samples not in (1, 3) or bits not in (8, 16):
        raise UnreadableError(f"{samples} samples of {bits} bits for each pixel are not supported")
    expected, found = size[0] * size[1] * samples * bits // 8, len(dataset.PixelData)
    if colours == "YBR_FULL_422":
        if found >= expected or syntax == uid.RLELossless:
            colours = "YBR_FULL"
        else:
            expected = expected * 2 // 3
    # Too many bytes mean that the rows are not as long as the header says, which shears them.
    if syntax != uid.RLELossless and not 0 <= found - expected < min(size):
        raise UnreadableError(
            f"the pixel data is cut off or contradicts Rows and Columns: "
            f"it has {found} bytes, and should have {expected}"
        )
    options: dict[str, Any] = {
        "view_only": True,
        "number_of_frames": 1,
        "photometric_interpretation": colours,
        "planar_configuration": number(dataset, "PlanarConfiguration"),
        "bits_stored": bits,
        "pixel_representation": 0,
    }
    array, _ = get_decoder(syntax).as_array(dataset, raw=True, **options)
    if colours == "PALETTE COLOR":
        array = apply_color_lut(array, dataset)
    return to_raster(array, min_width, ycbcr=ycbcr)


def _decode_jpeg_2000(
    stream: bytes, size: tuple[int, int], min_width: int | None, *, ycbcr: bool
) -> Raster:
    import imagecodecs

    start = stream.find(b"\xff\x4f\xff\x51")
    if start < 0:
        raise UnreadableError("the JPEG 2000 data has no size marker")
    right, bottom, left, top, components = struct.unpack_from(">4I16xH", stream, start + 8)
    _check_size(size, (right - left, bottom - top))
    if components not in (1, 3):
        raise UnreadableError(f"the JPEG 2000 data has {components} colour components")
    # With its own colour transform, the stream decodes to RGB whatever the header says.
    style = stream.find(b"\xff\x52", start + 42 + 3 * components)
    samples = imagecodecs.jpeg2k_decode(stream)
    return to_raster(samples, min_width, ycbcr=ycbcr and not stream[style + 8])
