"""The reader: coordinates through reduction and rotation, and damaged bytes."""

import io
from contextlib import suppress

import cv2
import imagecodecs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from pydicom import uid
from pydicom.encaps import encapsulate, itemize_fragment
from tests.rig import camera
from tests.rig.inputs import UNDEFINED, by_pillow, even, with_pixel_data

from fundusd.errors import NotAPhotographError, UnreadableError
from fundusd.header import read_dicom
from fundusd.images.jpeg import read_frame
from fundusd.images.photograph import read_photograph
from fundusd.objects.encoding import encode
from fundusd.store.digests import bytes_digest, pixel_digest
from fundusd.work.resent_uids import fingerprint, same_picture

SMALL = np.ascontiguousarray(camera.retina()[::16, ::16])
SEEDS = [
    encode(camera.photograph(SMALL)),
    encode(camera.native(SMALL)),
    *(by_pillow(SMALL, kind, 6) for kind in ("JPEG", "PNG", "TIFF")),
]


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("reader") / "file"


@given(
    st.sampled_from(["JPEG", "PNG", "TIFF"]),
    st.integers(1, 8),
    st.integers(160, 175),
    st.integers(120, 135),
    st.sampled_from([None, 80, 40, 20]),
)
@settings(max_examples=150)
def test_a_spot_keeps_its_place_through_any_rotation_and_reduction(
    file, kind, orientation, width, height, min_width
):
    y, x = np.mgrid[:height, :width]
    spot = 255 * np.exp(-((x - 50) ** 2 + (y - 41) ** 2) / 200)
    content = by_pillow(np.dstack([spot.astype(np.uint8)] * 3), kind, orientation)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(content))))
    photograph = read_photograph(camera.save(content, file), min_width)

    def centre(rgb):
        weights = rgb[..., 1].astype(float) ** 2
        return [np.average(axis, weights=weights) for axis in np.indices(weights.shape)[::-1]]

    assert (photograph.height, photograph.width) == upright.shape[:2]
    assert photograph.to_source.scale == {None: 1, 80: 2, 40: 4, 20: 8}[min_width]
    assert photograph.to_source(centre(photograph.pixels)) == pytest.approx(
        centre(upright), abs=0.25
    )


def test_a_dicom_frames_exif_rotation_is_never_applied(file):
    frame = camera.compressed(by_pillow(camera.retina(), "JPEG", 3, quality=95))
    assert (
        np.abs(
            read_photograph(camera.save(frame, file)).pixels - camera.retina().astype(int)
        ).mean()
        < 2
    )


@pytest.mark.filterwarnings("ignore")
@given(
    st.sampled_from(SEEDS),
    st.lists(st.tuples(st.integers(0, 1600), st.binary(min_size=1, max_size=4)), max_size=4),
    st.none() | st.integers(0, 3000),
)
@settings(max_examples=600)
def test_damaged_bytes_give_a_picture_or_a_named_cause(file, seed, changes, end):
    content = bytearray(seed)
    for at, patch in changes:
        content[at : at + len(patch)] = patch
    try:
        pixels = read_photograph(camera.save(bytes(content[:end]), file), 20).pixels
    except (UnreadableError, NotAPhotographError) as error:
        cause = str(error)
        assert cause and "Demo" not in cause and "DEMO" not in cause
    else:
        assert pixels.dtype == np.uint8 and pixels.shape[2] == 3


@given(
    st.lists(
        st.sampled_from([b"\xff", b"\xc0", b"\xe1", b"\0", b"\x02", b"\x08"]), max_size=40
    ).map(b"".join)
)
@settings(max_examples=300)
def test_any_bytes_give_a_frame_header_or_a_refusal(stream):
    with suppress(UnreadableError):
        assert read_frame(stream).marker == 0xC0


def test_a_frame_has_one_digest_however_it_is_wrapped(file):
    stream = even(camera.jpeg(SMALL))
    for wrapped in (stream, itemize_fragment(stream), encapsulate([stream], 3)):
        camera.save(with_pixel_data(camera.photograph(SMALL), wrapped, UNDEFINED), file)
        assert pixel_digest(read_dicom(file)) == bytes_digest(stream.rstrip(b"\0"))


def test_a_fingerprint_survives_re_encoding_and_tells_a_retake(file):
    def mark(dataset):
        photograph = read_photograph(camera.save(dataset, file), 170)
        return fingerprint(photograph.pixels, photograph.width, photograph.height)

    first = mark(camera.native())
    assert same_picture(first, mark(camera.compressed(camera.jpeg(quality=30))))
    assert not same_picture(first, mark(camera.native(np.roll(camera.retina(), 4, axis=1))))
    dark = camera.retina() // 20
    assert not same_picture(mark(camera.native(dark)), mark(camera.native(dark[:, ::-1])))


@pytest.mark.parametrize("size", [(1601, 1603), (1604, 1602)])
@pytest.mark.parametrize(
    "options", [{}, {"reversible": False, "level": 50}, {"resolutions": 1}, {"mct": False}]
)
def test_jpeg_2000_read_at_a_quarter_of_its_size_is_the_same_picture_in_the_same_place(
    tmp_path, size, options
):
    rgb = cv2.resize(camera.retina(), size)
    stream = imagecodecs.jpeg2k_encode(rgb, codecformat="j2k", **options)
    layout = {"Columns": size[0], "Rows": size[1], "PhotometricInterpretation": "RGB"}

    def read(dataset):
        return read_photograph(camera.save(dataset, tmp_path / "file"), 400)

    quick, plain = read(camera.compressed(stream, uid.JPEG2000, **layout)), read(camera.native(rgb))
    assert (quick.to_source, quick.width, quick.height) == (plain.to_source, *size)
    assert np.abs(quick.pixels - plain.pixels.astype(int)).mean() < 1
    shift, _ = cv2.phaseCorrelate(
        *(one.pixels[:400, :400, 1].astype(float) for one in (quick, plain))
    )
    assert shift == pytest.approx((0, 0), abs=0.15)
    with pytest.raises(UnreadableError, match="cut off or damaged"):
        read(camera.compressed(stream[: len(stream) // 4 * 2], uid.JPEG2000, **layout))
