"""The one frame of a DICOM photograph, in any transfer syntax."""

from typing import Any

from pydicom import Dataset, uid
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import apply_color_lut

from fundus_detector.arrays import Array
from fundusd.errors import UnreadableError
from fundusd.header import number, text
from fundusd.images.formats import is_jpeg, is_jpeg_2000, unwrapped
from fundusd.images.jpeg import decode_jpeg, jpeg_samples, read_frame
from fundusd.images.jpeg2000 import decode_jpeg_2000, jpeg_2000_samples, read_layout
from fundusd.images.raster import Raster, to_raster
from fundusd.images.scope import DECODED_SYNTAXES
from fundusd.limits import check_pixels

_YCBCR = "YBR_FULL", "YBR_FULL_422", "YBR_PARTIAL_422", "YBR_PARTIAL_420"


def decode_pixels(dataset: Dataset, min_width: int | None) -> Raster:
    """Decode a data set's Pixel Data, reduced as far as `min_width` allows.

    The data's own first bytes choose the decoder, since a transfer syntax may be mislabelled.
    """
    if not dataset.get("PixelData"):
        raise UnreadableError("it has no Pixel Data (7FE0,0010), or is cut off before its end")
    size = number(dataset, "Columns"), number(dataset, "Rows")
    check_pixels(*size)
    syntax = uid.UID(text(dataset.file_meta, "TransferSyntaxUID"))
    colours = text(dataset, "PhotometricInterpretation").upper()
    ycbcr, indexed = colours in _YCBCR, colours == "PALETTE COLOR"
    stream, plain_length = dataset.PixelData, _plain_length(dataset)
    if syntax != uid.RLELossless and len(stream) != plain_length:
        stream = unwrapped(stream)
    is_plain = len(stream) - plain_length in (0, 1)
    if is_jpeg(stream) and not is_plain:
        frame = read_frame(stream)
        _check_size(size, (frame.width, frame.height))
        if not indexed or frame.components > 1:
            return decode_jpeg(stream, min_width, ycbcr=ycbcr)
        samples = jpeg_samples(stream, frame)
    elif is_jpeg_2000(stream) and not is_plain:
        layout = read_layout(stream)
        _check_size(size, layout.size)
        if not indexed:
            return decode_jpeg_2000(stream, layout, min_width, ycbcr=ycbcr)
        samples = jpeg_2000_samples(stream)
    elif is_plain or syntax in (*uid.UncompressedTransferSyntaxes, uid.RLELossless):
        samples = _plain_samples(dataset, stream, syntax, halved=colours.endswith("_422"))
    elif syntax in DECODED_SYNTAXES:
        raise UnreadableError(f"the pixel data is damaged: it does not start as {syntax.name} does")
    else:
        name = syntax.name if syntax.keyword else "which is private or new"
        raise UnreadableError(f"its transfer syntax, {name}, cannot be decoded")
    if indexed and samples.ndim == 2:
        samples = apply_color_lut(samples, dataset)
    return to_raster(samples, min_width, ycbcr=ycbcr)


def _plain_length(dataset: Dataset) -> int:
    keywords = "Columns", "Rows", "SamplesPerPixel", "BitsAllocated"
    columns, rows, samples, bits = (number(dataset, keyword) for keyword in keywords)
    return columns * rows * samples * bits // 8


def _check_size(header: tuple[int, int], stream: tuple[int, int]) -> None:
    if header != stream:
        raise UnreadableError(
            "Columns and Rows say {} by {}, but the pixel data is {} by {}".format(*header, *stream)
        )


def _plain_samples(dataset: Dataset, data: bytes, syntax: uid.UID, *, halved: bool) -> Array:
    """Lay out native or RLE data. With `halved`, the header says that two pixels share a colour."""
    columns, rows = number(dataset, "Columns"), number(dataset, "Rows")
    samples, bits = number(dataset, "SamplesPerPixel"), number(dataset, "BitsAllocated")
    if samples not in (1, 3) or bits not in (8, 16):
        raise UnreadableError(f"{samples} samples of {bits} bits for each pixel are not supported")
    halved &= len(data) < _plain_length(dataset) and syntax != uid.RLELossless
    expected = _plain_length(dataset) * (2 if halved else 3) // 3
    # Too many bytes mean that the rows are not as long as the header says, which shears them.
    if syntax != uid.RLELossless and not 0 <= len(data) - expected < max(2, min(columns, rows)):
        raise UnreadableError(
            f"the pixel data is cut off or contradicts Rows and Columns: "
            f"it has {len(data)} bytes, and should have {expected}"
        )
    colours = "YBR_FULL_422" if halved else "RGB" if samples == 3 else "MONOCHROME2"
    options: dict[str, Any] = {
        "view_only": True,
        "columns": columns,
        "rows": rows,
        "samples_per_pixel": samples,
        "bits_allocated": bits,
        "bits_stored": bits,
        "pixel_representation": 0,
        "number_of_frames": 1,
        "photometric_interpretation": colours,
        "planar_configuration": number(dataset, "PlanarConfiguration"),
        "pixel_keyword": "PixelData",
        "pixel_vr": dataset["PixelData"].VR,
    }
    if syntax not in (uid.RLELossless, uid.ExplicitVRBigEndian):
        syntax = uid.ExplicitVRLittleEndian
    return get_decoder(syntax).as_array(data, index=0, raw=True, **options)[0]
