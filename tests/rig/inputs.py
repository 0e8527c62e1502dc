"""Files as cameras and archives really write them, each with the result that it should give."""

import io
import re
import struct
from dataclasses import dataclass

import cv2
import imagecodecs
import numpy as np
import tifffile
from PIL import Image
from pydicom import uid
from pydicom.encaps import itemize_fragment
from skimage import data
from tests.rig.camera import (
    SIZE,
    changed,
    compressed,
    jpeg,
    native,
    photograph,
    retina,
    save,
)
from tests.rig.programs import run

from fundusd.objects import codes
from fundusd.objects.encoding import encode, item

CASES = {}


@dataclass(frozen=True)
class Case:
    build: object
    """Takes a scratch folder; gives a data set or a file's bytes."""
    expect: str
    """same, same or none, no disc, no fovea, none, error or skipped."""
    moves: tuple = (lambda x, y: (x, y),)
    """Where a point of the clean picture is in this one. Any one of these will do."""
    reason: str = ""
    dicom: bool = True


def case(name, build, expect="same", **more):
    CASES[name] = Case(build, expect, **more)


def picture(name, draw, expect="same", *moves):
    case(name, lambda _: photograph(draw()), expect, **({"moves": moves} if moves else {}))


def by_dcmtk(*command):
    def build(folder):
        run(*command, save(native(), folder / "plain"), folder / "made")
        return (folder / "made").read_bytes()

    return build


def ycbcr():
    return cv2.cvtColor(retina(), cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]]


def by_pillow(rgb, kind, orientation=None, **options):
    file, exif = io.BytesIO(), Image.Exif()
    if orientation:
        exif[0x0112] = orientation
        options["exif"] = exif
    Image.fromarray(rgb).save(file, kind, **options)
    return file.getvalue()


def without_jfif():
    stream = jpeg()
    return stream[:2] + stream[4 + int.from_bytes(stream[4:6]) :]


def subsampled():
    pairs = ycbcr().reshape(-1, 6)[:, [0, 3, 1, 2]]
    return _with_bytes(native(PhotometricInterpretation="YBR_FULL_422"), pairs.tobytes())


def _with_bytes(dataset, content):
    dataset.PixelData = content
    return dataset


def odd_fragments():
    stream = jpeg()
    stream += b"\0" * (len(stream) % 2)
    items = b"", stream[:1001], stream[1001:]
    return _with_bytes(photograph(), b"".join(map(itemize_fragment, items)))


def deep(bits):
    return retina().astype(np.uint16) << (bits - 8)


def half(stream):
    return stream[: len(stream) // 2]


RGB = {"PhotometricInterpretation": "RGB"}
case("clean", lambda _: photograph())
case("JPEG baseline by DCMTK", by_dcmtk("dcmcjpeg", "+eb"))
case("JPEG extended", by_dcmtk("dcmcjpeg", "+ee"))
case("JPEG lossless", by_dcmtk("dcmcjpeg", "+el"))
case("JPEG lossless, first order", by_dcmtk("dcmcjpeg", "+e1"))
case("JPEG-LS", by_dcmtk("dcmcjpls"))
case("JPEG-LS by planes", by_dcmtk("dcmcjpls", "+in"))
case("RLE", by_dcmtk("dcmcrle"))
case("deflate", by_dcmtk("dcmconv", "+td"))
case("implicit VR", by_dcmtk("dcmconv", "+ti"))
case("big endian", by_dcmtk("dcmconv", "+tb"))
DEEP = {"BitsAllocated": 16, "BitsStored": 12, "HighBit": 11}
CODECS = {
    "JPEG of 12 bits": (
        lambda: imagecodecs.jpeg8_encode(deep(12), 95, bitspersample=12),
        uid.JPEGExtended12Bit,
        DEEP,
    ),
    "JPEG lossless by libjpeg": (
        lambda: imagecodecs.jpeg8_encode(retina(), lossless=True),
        uid.JPEGLosslessSV1,
        RGB,
    ),
    "JPEG-LS by CharLS": (lambda: imagecodecs.jpegls_encode(retina()), uid.JPEGLSLossless, RGB),
    "JPEG 2000": (
        lambda: imagecodecs.jpeg2k_encode(retina(), 45, codecformat="j2k"),
        uid.JPEG2000,
        {"PhotometricInterpretation": "YBR_ICT"},
    ),
    "JPEG 2000 in a JP2 box": (lambda: imagecodecs.jpeg2k_encode(retina(), 45), uid.JPEG2000, {}),
    "HTJ2K": (lambda: imagecodecs.htj2k_encode(retina()), uid.HTJ2KLossless, RGB),
}
for _name, (_make, _syntax, _tags) in CODECS.items():
    case(_name, lambda _, m=_make, s=_syntax, t=_tags: compressed(bytes(m()), s, **t))
    case(
        f"half a {_name}",
        lambda _, m=_make, s=_syntax, t=_tags: compressed(half(bytes(m())), s, **t),
        "error",
        reason="cut off",
    )
case("YCbCr JPEG labelled RGB", lambda _: photograph(**RGB))
case("YCbCr JPEG labelled RGB, no JFIF", lambda _: compressed(without_jfif(), **RGB))
case(
    "RGB JPEG with an Adobe marker",
    lambda _: compressed(by_pillow(retina(), "JPEG", keep_rgb=True, quality=92)),
)


def unmarked(stream, names):
    """Without the markers that say how its colours are coded, and with these components."""
    stream = bytearray(stream)
    del stream[2 : 4 + int.from_bytes(stream[4:6])]
    frame, scan = re.search(rb"\xff[\xc0\xc3]", stream).start(), stream.index(b"\xff\xda")
    assert b"JFIF" not in stream[:scan] and b"Adobe" not in stream[:scan]
    stream[frame + 10 : frame + 19 : 3] = stream[scan + 5 : scan + 11 : 2] = names
    return bytes(stream)


def full_chroma(names, keep_rgb):
    return unmarked(
        by_pillow(retina(), "JPEG", keep_rgb=keep_rgb, subsampling=0, quality=92), names
    )


def lossless(samples):
    samples = np.ascontiguousarray(samples)
    return bytes(
        imagecodecs.jpeg8_encode(samples, lossless=True, colorspace="RGB", outcolorspace="RGB")
    )


def with_palette(code=None, syntax=None):
    indexed = Image.fromarray(retina()).quantize(256)
    layout = {"PhotometricInterpretation": "PALETTE COLOR", "SamplesPerPixel": 1}
    indices = np.asarray(indexed)
    dataset = (
        compressed(bytes(code(indices)), syntax, **layout) if code else native(indices, **layout)
    )
    tables = np.array(indexed.getpalette(), "<u2").reshape(-1, 3).T * 257
    for colour, table in zip(("Red", "Green", "Blue"), tables, strict=True):
        dataset.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [len(table), 0, 16])
        dataset.add_new(f"{colour}PaletteColorLookupTableData", "OW", table.tobytes())
    return dataset


def with_pixel_data(dataset, value, length=None):
    """The file, with its Pixel Data written in a way that pydicom would refuse."""
    value += bytes(len(value) % 2)
    head = encode(changed(dataset, ["PixelData"])) + b"\xe0\x7f\x10\0OB\0\0"
    end = b"\xfe\xff\xdd\xe0\0\0\0\0" if length else b""
    return head + struct.pack("<I", length or len(value)) + value + end


def even(stream):
    return stream + bytes(len(stream) % 2)


UNDEFINED = 2**32 - 1
for _names in (b"\0\1\2", b"\1\2\3"):
    case(
        f"unmarked RGB JPEG from {_names[0]}",
        lambda _, n=_names: compressed(full_chroma(n, True), **RGB),
    )
    case(
        f"unmarked YCbCr JPEG from {_names[0]}",
        lambda _, n=_names: compressed(full_chroma(n, False)),
    )
case("unmarked YCbCr JPEG labelled RGB", lambda _: compressed(full_chroma(b"\1\2\3", False), **RGB))
case("JPEG whose components are named RGB", lambda _: compressed(full_chroma(b"RGB", True)))
case("lossless RGB labelled YBR", lambda _: compressed(lossless(retina()), uid.JPEGLosslessSV1))
case(
    "unmarked lossless YBR",
    lambda _: compressed(unmarked(lossless(ycbcr()), b"\1\2\3"), uid.JPEGLosslessSV1),
)
case("JPEG progressive by DCMTK", by_dcmtk("dcmcjpeg", "+ep"))
case("JPEG spectral selection by DCMTK", by_dcmtk("dcmcjpeg", "+es"))
case("JPEG labelled JPEG 2000", lambda _: compressed(jpeg(), uid.JPEG2000))
case("palette", lambda _: with_palette())
case("palette in JPEG-LS", lambda _: with_palette(imagecodecs.jpegls_encode, uid.JPEGLSLossless))
case(
    "palette in JPEG 2000", lambda _: with_palette(imagecodecs.jpeg2k_encode, uid.JPEG2000Lossless)
)
case(
    "palette in lossless JPEG",
    lambda _: with_palette(
        lambda a: imagecodecs.jpeg8_encode(a, lossless=True), uid.JPEGLosslessSV1
    ),
)
case("JPEG without items", lambda _: with_pixel_data(photograph(), jpeg()))
case("JPEG without items or length", lambda _: with_pixel_data(photograph(), jpeg(), UNDEFINED))
case(
    "no offset table",
    lambda _: with_pixel_data(photograph(), itemize_fragment(even(jpeg())), UNDEFINED),
)
case("JPEG labelled native", lambda _: with_pixel_data(native(), photograph().PixelData, UNDEFINED))
case("native labelled JPEG", lambda _: with_pixel_data(photograph(**RGB), retina().tobytes()))
case("no photometric interpretation", lambda _: changed(native(), ["PhotometricInterpretation"]))
case("video", lambda _: compressed(bytes(999), uid.MPEG2MPML), "error", reason="MPEG2")
case("planar JPEG", lambda _: photograph(PlanarConfiguration=1))
case("no planar configuration", lambda _: changed(native(), ["PlanarConfiguration"]))
case(
    "planar native",
    lambda _: _with_bytes(native(PlanarConfiguration=1), retina().transpose(2, 0, 1).tobytes()),
)
case("YBR_FULL", lambda _: native(ycbcr(), PhotometricInterpretation="YBR_FULL"))
case("native 4:2:2", lambda _: subsampled())
case(
    "full size labelled 4:2:2", lambda _: native(ycbcr(), PhotometricInterpretation="YBR_FULL_422")
)
case("YBR labelled RGB", lambda _: native(ycbcr()), "same or none")
case("RGB labelled YBR", lambda _: native(PhotometricInterpretation="YBR_FULL"), "same or none")
case("red and blue swapped", lambda _: native(retina()[..., ::-1]), "same or none")
for _bits in (8, 12, 16):
    _class = uid.OphthalmicPhotography16BitImageStorage
    case(f"{_bits} of 16 bits", lambda _, b=_bits, c=_class: native(deep(b), SOPClassUID=c))
case("several fragments", lambda _: compressed(jpeg(), fragments=5))
case("odd fragments", lambda _: odd_fragments())
case("empty offset table", lambda _: compressed(jpeg(), fragments=3, table=False))
case("no end marker", lambda _: compressed(jpeg()[:-2]))
case("stray bytes in a JPEG", lambda _: compressed(jpeg()[:20] + b"\x12\x34" + jpeg()[20:]))
case("half a JPEG", lambda _: compressed(half(jpeg())), "error", reason="cut off")
case(
    "half a JPEG with an end marker",
    lambda _: compressed(half(jpeg()) + b"\xff\xd9"),
    "error",
    reason="cut off",
)
case(
    "half a JPEG after stray bytes",
    lambda _: compressed(jpeg()[:20] + b"\x12\x34" + half(jpeg())[20:]),
    "error",
    reason="cut off",
)
case("half a JPEG's file", lambda _: half(encode(photograph())), "error", reason="cut off")
case("cut-off native data", lambda _: half(encode(native())), "error", reason="cut off")
case(
    "no pixel data", lambda _: changed(photograph(), ["PixelData"]), "error", reason="no Pixel Data"
)
case("Rows against the stream", lambda _: photograph(Rows=600), "error", reason="704 by 600")
case(
    "Columns against native data", lambda _: native(Columns=700), "error", reason="Rows and Columns"
)
case(
    "too many pixels",
    lambda _: photograph(Rows=20000, Columns=20000),
    "error",
    reason="100 megapixels",
)


def with_icon():
    dataset = photograph(PixelSpacing=[0, 1e9])
    dataset.private_block(0x0009, "CAMERA", create=True).add_new(1, "UN", b"\xff\xfe")
    icon = item(Rows=8, Columns=8, SamplesPerPixel=1, BitsAllocated=8)
    icon.add_new("PixelData", "OB", bytes(64))
    return changed(dataset, IconImageSequence=[icon])


case("absurd spacing, private tags and an icon", lambda _: with_icon())
case("Secondary Capture", lambda _: photograph(SOPClassUID=uid.SecondaryCaptureImageStorage))
case(
    "True Color Secondary Capture",
    lambda _: photograph(SOPClassUID=uid.MultiFrameTrueColorSecondaryCaptureImageStorage),
)
case("two lasers", lambda _: photograph(ImageType=["ORIGINAL", "PRIMARY", "", "RED GREEN"]))
case("VL Photographic", lambda _: photograph(SOPClassUID=uid.VLPhotographicImageStorage))

SKIPPED = {
    "CT Image": {"SOPClassUID": uid.CTImageStorage},
    "unknown class": {"SOPClassUID": "1.2.3.4.5"},
    "montage": {"ImageType": ["DERIVED", "PRIMARY", "MONTAGE"]},
    **{
        light: {"ImageType": ["ORIGINAL", "PRIMARY", "", light]}
        for light in ("REDFREE", "RED", "BLUE", "FA", "ICG", "IR", "FAG", "FAFGREEN", "FAFBLUE")
    },
    "INFRARED": {"ImageType": ["ORIGINAL", "PRIMARY", "INFRARED"]},
    "is AF": {"ImageType": ["ORIGINAL", "PRIMARY", "", "WIDE AF"]},
    "is REDFREE": {"ImageType": ["ORIGINAL", "PRIMARY", "", "RED FREE"]},
    "contrast agent": {"ContrastBolusAgentSequence": codes.Code("350086004", "SCT", "Fluorescein")},
    "external camera": {
        "AcquisitionDeviceTypeCodeSequence": codes.Code("409903006", "SCT", "External Camera")
    },
    "outer eye": {"AnatomicRegionSequence": codes.Code("28726007", "SCT", "Cornea")},
    "several frames": {"NumberOfFrames": 2},
}
for _why, _tags in SKIPPED.items():
    case(f"header says {_why}", lambda _, t=_tags: photograph(**t), "skipped", reason=_why)


def with_alpha():
    lit = retina().max(axis=2, keepdims=True) > 12
    return np.dstack([np.where(lit, retina(), (0, 200, 0)), lit * 255]).astype(np.uint8)


def tiff(*pages, **options):
    """Each page is its samples and the options that are its own."""
    with tifffile.TiffWriter(file := io.BytesIO(), **options) as writer:
        for samples, own in pages:
            writer.write(samples, **{"photometric": "rgb"} | own)
    return file.getvalue()


def converted(mode, kind):
    image = Image.fromarray(retina())
    (image.quantize() if mode == "P" else image.convert(mode)).save(file := io.BytesIO(), kind)
    return file.getvalue()


def from_syntax_on():
    whole = encode(photograph())
    return whole[whole.index(b"\2\0\x10\0UI") :]


THUMBNAIL = retina()[::8, ::8]
FILES = {
    **{
        f"eye.{kind.lower()}": lambda _, k=kind: by_pillow(retina(), k)
        for kind in ("BMP", "PPM", "JPEG2000", "TGA", "PCX", "SGI")
    },
    **{
        f"turned.{kind.lower()}": lambda _, k=kind: by_pillow(np.rot90(retina()), k, 6, quality=95)
        for kind in ("WEBP", "AVIF")
    },
    **{
        f"{mode}.{kind.lower()}": lambda _, m=mode, k=kind: converted(m, k)
        for mode, kind in (
            ("P", "GIF"),
            ("P", "PNG"),
            ("P", "TIFF"),
            ("CMYK", "TIFF"),
            ("CMYK", "JPEG"),
        )
    },
    "a bitmap without extension": lambda _: by_pillow(retina(), "BMP"),
    "12 bits.ppm": lambda _: b"P6 704 704 4095\n" + deep(12).astype(">u2").tobytes(),
    "planes.tif": lambda _: tiff((deep(16).transpose(2, 0, 1), {"planarconfig": "separate"})),
    "big.tif": lambda _: tiff((deep(12), {"tile": (256, 256)}), bigtiff=True, byteorder=">"),
    "jpeg.tif": lambda _: tiff((retina(), {"compression": "jpeg"})),
    "spare sample.tif": lambda _: tiff(
        (np.dstack([retina(), retina()[..., 0] * 0]), {"extrasamples": [0]})
    ),
    "under a thumbnail.tif": lambda _: tiff(
        (THUMBNAIL, {"subfiletype": 1, "subifds": 1}), (retina(), {})
    ),
    "after a thumbnail.tif": lambda _: tiff((THUMBNAIL, {}), (retina(), {})),
    "zeroed EXIF.jpg": lambda _: by_pillow(
        retina(), "JPEG", dpi=(300, 300), exif=b"Exif\0\0" + bytes(40), quality=92
    ),
    "zeroed EXIF.png": lambda _: by_pillow(retina(), "PNG", exif=b"Exif\0\0" + bytes(40)),
    "with a preview.jpg": lambda _: by_pillow(
        retina(), "MPO", save_all=True, append_images=[Image.fromarray(THUMBNAIL)], quality=92
    ),
    "starts at its syntax": lambda _: from_syntax_on(),
    "starts at its prefix": lambda _: encode(photograph())[128:],
    "alpha.png": lambda _: by_pillow(with_alpha(), "PNG"),
    "16 bits.png": lambda _: imagecodecs.png_encode(deep(16), 1),
    "turned.png": lambda _: by_pillow(np.rot90(retina()), "PNG", 6),
    "plain.tif": lambda _: by_pillow(retina(), "TIFF", compression="tiff_lzw"),
    "16 bits.tiff": lambda _: imagecodecs.tiff_encode(deep(12), photometric="rgb"),
    "turned.tif": lambda _: by_pillow(np.rot90(retina()), "TIFF", 6),
    "turned.jpg": lambda _: by_pillow(np.rot90(retina()), "JPEG", 6, quality=92),
    "progressive.jpg": lambda _: by_pillow(retina(), "JPEG", progressive=True, quality=92),
    "UPPER.JPG": lambda _: jpeg(),
    "no extension": lambda _: jpeg(),
    "a JPEG called.png": lambda _: jpeg(),
    "no preamble": lambda _: encode(photograph())[132:],
    "no file meta": by_dcmtk("dcmconv", "-F", "+ti"),
}
for _name, _build in FILES.items():
    case(_name, _build, dicom=False)
case("half.png", lambda _: half(by_pillow(retina(), "PNG")), "error", reason="cut off", dicom=False)
REFUSED = {
    "half.bmp": (lambda: half(by_pillow(retina(), "BMP")), "BMP data is cut off"),
    "half.ppm": (lambda: half(by_pillow(retina(), "PPM")), "PPM data is cut off"),
    "half.tif": (lambda: half(tiff((retina(), {"compression": "jpeg"}))), "cut off"),
    "two eyes.tif": (lambda: tiff((retina(), {}), (retina()[:600], {})), "several pictures"),
    "two eyes.gif": (
        lambda: by_pillow(
            retina(), "GIF", save_all=True, append_images=[Image.fromarray(retina()[::-1])]
        ),
        "several pictures",
    ),
    "thumbnail alone.tif": (lambda: tiff((THUMBNAIL, {"subfiletype": 1})), "no full picture"),
    "fractions.tif": (lambda: tiff((retina() / np.float32(255), {})), "float32"),
    "mosaic.dng": (lambda: tiff((retina()[..., 1], {"photometric": "cfa"})), "raw"),
    "from a phone": (lambda: b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(99), "HEIF"),
    "eye.jxl": (lambda: imagecodecs.jpegxl_encode(THUMBNAIL.copy()), "JPEG XL"),
    "huge.ppm": (lambda: b"P6 20000 20000 255\n" + bytes(99), "100 megapixels"),
    "script.png": (lambda: by_pillow(THUMBNAIL, "EPS"), "EPS"),
}
for _name, (_make, _why) in REFUSED.items():
    case(_name, lambda _, m=_make: m(), "error", reason=_why, dicom=False)
case("empty.dcm", lambda _: b"", "error", reason="empty", dicom=False)
case("text.jpg", lambda _: b"Not found", "error", reason="not a DICOM", dicom=False)


def surround(level):
    ring = cv2.circle(np.zeros((SIZE, SIZE), np.uint8), (351, 351), 345, 255, -1)
    return np.where(ring[..., None] > 0, retina(), level).astype(np.uint8)


def framed(left, top, width, height, level=0):
    frame = np.full((height, width, 3), level, np.uint8)
    frame[top : top + SIZE, left : left + SIZE] = retina()
    return frame


def with_text():
    frame = framed(150, 0, 1004, SIZE)
    for row, words in ((30, "DOE, JANE 1950-01-01"), (690, "OS 45 deg  Flash 5")):
        cv2.putText(frame, words, (6, row), cv2.FONT_HERSHEY_SIMPLEX, 0.9, (255, 255, 255), 2)
    return frame


def glow(centre, radius, colour):
    spot = cv2.circle(np.zeros((SIZE, SIZE), np.float32), centre, radius, 1, -1)
    spot = cv2.GaussianBlur(spot, (0, 0), radius / 4)[..., None]
    return (retina() * (1 - spot) + np.array(colour) * spot).astype(np.uint8)


def aperture(centre, radius):
    return cv2.copyTo(
        retina(), cv2.circle(np.zeros((SIZE, SIZE), np.uint8), centre, radius, 255, -1)
    )


def shifted(across, down):
    return lambda x, y: (x + across, y + down)


def tinted(colour):
    return (retina()[..., 1:2] * np.array(colour)).clip(0, 255).astype(np.uint8)


def montage():
    frame = framed(0, 0, 1100, 1000)
    frame[296:, 396:] = np.maximum(frame[296:, 396:], aperture((440, 352), 250))
    return frame


def ultra_wide():
    """The posterior pole, small, in a wide green and orange periphery."""
    blurred = cv2.resize(cv2.GaussianBlur(retina()[150:550, 250:600], (0, 0), 9), (1900, 1500))
    inner = np.zeros((1500, 1900), np.uint8)
    cv2.circle(inner, (951, 751), 330, 255, -1)
    wide = cv2.copyTo(framed(600, 400, 1900, 1500), inner, blurred) * np.array([0.6, 1.3, 0])
    oval = cv2.ellipse(np.zeros_like(inner), (950, 750), (940, 740), 0, 0, 360, 255, -1)
    return cv2.copyTo(wide.clip(0, 255).astype(np.uint8), oval)


picture("cut at top and bottom", lambda: retina()[70:-70], "same", shifted(0, -70))
picture("off centre", lambda: framed(380, 60, 1100, 800), "same", shifted(380, 60))
picture("filling the frame", lambda: retina()[170:530, 52:620], "same", shifted(-52, -170))
picture("small in a large frame", lambda: framed(1500, 900, 4000, 3000), "same", shifted(1500, 900))
picture("grey surround", lambda: surround(128))
picture("white surround", lambda: surround(255))
picture("on a white page", lambda: framed(100, 100, 900, 900, 255), "same", shifted(100, 100))
picture("burnt-in text", with_text, "same", shifted(150, 0))
picture("a notch", lambda: cv2.rectangle(retina().copy(), (580, 70), (640, 130), (190, 80, 55), -1))
picture("mirrored", lambda: retina()[:, ::-1], "same", lambda x, y: (SIZE - 1 - x, y))
picture(
    "turned over", lambda: retina()[::-1, ::-1], "same", lambda x, y: (SIZE - 1 - x, SIZE - 1 - y)
)
picture("dark", lambda: retina() // 8, "same or none")
picture(
    "hazy",
    lambda: np.where(surround(0) > 0, retina() // 4 + 150, 0).astype(np.uint8),
    "same or none",
)
picture("a flash reflection", lambda: glow((500, 230), 50, (255, 255, 255)), "same or none")
picture("an exudate", lambda: glow((450, 450), 40, (255, 250, 150)), "same or none")
picture("disc outside", lambda: aperture((440, 352), 240), "no disc")
picture("fovea outside", lambda: aperture((110, 323), 180), "no fovea")
picture("ultra-wide", ultra_wide, "same or none", shifted(600, 400))
picture("false colour", lambda: retina()[..., [1, 0, 2]], "same or none")
picture("a montage", montage, "same or none")
picture(
    "a stereo pair",
    lambda: np.hstack([retina(), retina()]),
    "same or none",
    shifted(0, 0),
    shifted(SIZE, 0),
)
picture("tinted infrared", lambda: tinted((1.9, 1.5, 1.1)), "same or none")


def closed_lid():
    lid = cv2.resize(
        data.astronaut()[122:150, 190:215], (SIZE, SIZE), interpolation=cv2.INTER_CUBIC
    )
    return cv2.copyTo(lid, (surround(0).max(axis=2) > 0).astype(np.uint8))


def oct_scan():
    depth = np.arange(496)[:, None] - 40 * np.exp(-(((np.arange(768) - 384) / 70) ** 2))
    layers = (np.abs(depth - 230) < 60) * (140 + 90 * np.cos(depth / 5))
    speckled = layers * np.random.default_rng(0).uniform(0.5, 1.1, layers.shape)
    return speckled.astype(np.uint8)


def enlarged(rgb):
    return cv2.resize(rgb, (SIZE, SIZE), interpolation=cv2.INTER_CUBIC)


NO_FUNDUS = {
    "black": lambda: np.zeros((600, 800, 3), np.uint8),
    "white": lambda: np.full((600, 800, 3), 255, np.uint8),
    "noise": lambda: np.random.default_rng(0).integers(0, 256, (600, 800, 3), np.uint8),
    "a closed lid": closed_lid,
    "an outer eye": lambda: enlarged(data.astronaut()[85:120, 185:220]),
    "a cat's eye": lambda: enlarged(data.chelsea()[60:170, 120:230]),
    "a scanned page": lambda: (data.page()[..., None] * np.array([1, 0.95, 0.8])).astype(np.uint8),
    "an OCT scan": lambda: np.dstack([oct_scan()] * 3),
    "an OCT scan in colour": lambda: cv2.applyColorMap(oct_scan(), cv2.COLORMAP_HOT)[..., ::-1],
    "a grey angiogram": lambda: np.dstack(
        [cv2.copyTo(200 - retina()[..., 1], surround(0)[..., 0])] * 3
    ),
    "a cup of coffee": data.coffee,
    "a portrait": data.astronaut,
    "stained tissue": data.immunohistochemistry,
    "the night sky": data.hubble_deep_field,
    "one pixel": lambda: np.full((1, 1, 3), (200, 90, 50), np.uint8),
}
for _name, _draw in NO_FUNDUS.items():
    picture(_name, _draw, "none")
