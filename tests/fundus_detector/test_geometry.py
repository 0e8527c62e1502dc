"""The field, and coordinates through every crop, scale and mirror."""

import math

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.rig import camera

from fundus_detector import detect
from fundus_detector.evaluation.spoiling import narrowed
from fundus_detector.field import centre_and_diameter, find_field
from fundus_detector.landmarks import Disc, Landmarks, circle
from fundus_detector.mask import disc_mask
from fundus_detector.network import maps
from fundus_detector.network.views import CLOSE_UP, cell_centres
from fundus_detector.transform import Transform

axes = st.builds(
    lambda a, flip: ((math.cos(a), math.sin(a)), (-flip * math.sin(a), flip * math.cos(a))),
    st.floats(-4, 4),
    st.sampled_from([1, -1]),
)
transforms = st.builds(Transform, st.floats(0.2, 9), st.floats(-99, 99), st.floats(-99, 99), axes)


@given(transforms, transforms, st.tuples(st.floats(-999, 999), st.floats(-999, 999)))
def test_transforms_compose_and_invert(inner, outer, point):
    assert inner.then(outer)(point) == pytest.approx(outer(inner(point)), abs=1e-6)
    assert inner.inverse(inner(point)) == pytest.approx(point, abs=1e-6)


@given(st.floats(190, 210), st.floats(190, 210), st.floats(130, 380), st.integers(60, 200))
def test_a_spot_keeps_its_place_in_any_window(x, y, side, size):
    rows, columns = np.indices((401, 403))
    spot = np.exp(-((columns - 197.3) ** 2 + (rows - 205.6) ** 2) / 200).astype(np.float32)
    window = Transform.window((x, y), side, size)
    copy = window.resample(spot, size, size)
    centre = [np.average(axis, weights=copy) for axis in np.indices(copy.shape)[::-1]]
    assert window(centre) == pytest.approx((197.3, 205.6), abs=0.1)


@given(
    st.floats(0.6, 2.5), st.integers(0, 300), st.integers(0, 200), st.integers(0, 60), st.booleans()
)
@settings(max_examples=25)
def test_landmarks_follow_any_scale_frame_crop_and_mirror(scale, left, top, cut, mirrored):
    clean = detect(camera.retina())
    size = round(camera.SIZE * scale)
    rgb = cv2.resize(camera.retina(), (size, size), interpolation=cv2.INTER_CUBIC)[cut : size - cut]
    rgb = np.pad(rgb, ((top, 0), (left, 40), (0, 0)))
    found = detect(rgb[:, ::-1] if mirrored else rgb)
    for there, here in ((found.disc, clean.disc), (found.fovea, clean.fovea)):
        x, y = Transform.reduction(size / camera.SIZE, left - 0.5, top - cut - 0.5)(here.point)
        assert math.dist(there.point, (rgb.shape[1] - 1 - x if mirrored else x, y)) < 0.005 * size
    assert found.side.value == "LR"[mirrored]
    assert found.disc.diameter == pytest.approx(clean.disc.diameter * scale, rel=0.03)
    assert (
        found.disc_fovea.degrees == pytest.approx(clean.disc_fovea.degrees, abs=1)
        and found.disc_fovea.degrees > 0
    )


def test_the_field_is_whole_where_it_is_underexposed():
    rgb = cv2.circle(np.zeros((600, 800, 3), np.uint8), (410, 300), 280, (160, 80, 30), -1)
    cv2.circle(rgb, (720, 200), 200, (0, 0, 0), -1)
    field = find_field(rgb)
    assert (*field.centre, field.width) == pytest.approx((410, 300, 561), abs=4)
    assert field.depth((650, 250)) > 0


def test_a_field_that_is_cut_ends_at_the_cut():
    rgb = cv2.circle(np.zeros((600, 800, 3), np.uint8), (400, 300), 280, (160, 80, 30), -1)
    rgb[:90] = rgb[-90:] = 0
    field = find_field(rgb)
    assert (field.width, field.height) == pytest.approx((561, 420), abs=5)


@given(st.floats(70, 90), st.floats(70, 90), st.floats(25, 55))
def test_a_drawn_circle_and_peak_are_read_to_a_fraction_of_a_pixel(x, y, radius):
    cells = cell_centres(CLOSE_UP // 4, 4)
    distance = np.hypot(cells - x, cells[:, None] - y)
    centre, diameter = centre_and_diameter(maps.outline(radius - distance)[0])
    assert (*centre, diameter) == pytest.approx((x, y, 2 * radius), abs=0.4)
    assert maps.peak(np.exp(-(distance**2) / 40), 14, CLOSE_UP)[0] == pytest.approx((x, y), abs=0.1)


@given(st.integers(1, 90), st.integers(1, 90), st.floats(-40, 130), st.floats(-40, 130))
def test_a_mask_is_the_disc_wherever_it_lies_as_pixels_and_as_bits(width, height, x, y):
    disc = Disc(x, y, 1, True, 40, circle((x, y), 20))
    mask = disc_mask(Landmarks("ok", "", "", disc=disc), width, height, margin=0.25)
    distance = np.hypot(np.arange(width) - x, np.arange(height)[:, None] - y)
    assert mask.pixels()[distance < 28].all() and not mask.pixels()[distance > 32].any()
    assert mask.bits() == np.packbits(mask.pixels(), bitorder="little").tobytes()


def test_a_thin_crescent_that_is_cut_off_sharply_is_no_part_of_the_field():
    cut = narrowed(camera.retina(), np.array([391, 351]), 348)
    assert find_field(cut).border[:, 0].min() == pytest.approx(43, abs=4)
