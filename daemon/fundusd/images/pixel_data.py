"""The one frame of a DICOM photograph, in any transfer syntax."""

from typing import Any

from pydicom import Dataset, uid
from pydicom.encaps import generate_fragments
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import apply_color_lut

from fundusd.errors import UnreadableError
from fundusd.header import number, text
from fundusd.images.jpeg import decode_jpeg, read_frame
from fundusd.images.jpeg2000 import decode_jpeg_2000, read_layout
from fundusd.images.raster import Raster, to_raster
from fundusd.limits import check_pixels


def decode_pixels(dataset: Dataset, min_width: int | None) -> Raster:
    """Decode a data set's Pixel Data, reduced as far as `min_width` allows."""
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
        layout = read_layout(stream)
        _check_size(size, layout.size)
        return decode_jpeg_2000(stream, layout, min_width, ycbcr=ycbcr)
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
