"""Preparation, the filter bank and centrelines, against drawn shapes whose answers are known."""

import cv2
import numpy as np
import pytest
from scipy import ndimage
from tests.rig import camera

from fundus_detector.field import find_field
from fundus_detector.method import SHIPPED_MODELS
from fundus_detector.regression.model import load_model
from fundus_detector.vessels.bank import ORDERS, PER_PLANE, Bank, derivative
from fundus_detector.vessels.centrelines import find_centrelines
from fundus_detector.vessels.prepare import background, mirror_outside, prepare
from fundus_detector.vessels.probability import without_exudates

Y, X = np.mgrid[-60:61, -60:61].astype(np.float32)


def bar(degrees, width):
    """A line through the centre, at half height `width` pixels wide."""
    angle = np.radians(degrees)
    off = np.abs(Y * np.cos(angle) - X * np.sin(angle))
    return (np.clip((width / 2 - off) / 2 + 0.5, 0, 1) * (np.hypot(X, Y) < 55)).astype(np.float32)


@pytest.mark.parametrize("degrees", [0, 20, 45, 90, 125, 170])
@pytest.mark.parametrize("width", [3, 6, 10])
def test_a_drawn_line_gives_its_orientation_and_width(degrees, width):
    lines = find_centrelines(bar(degrees, width))
    middle = np.hypot(lines.rows - 60, lines.columns - 60) < 40
    assert len(set(lines.segment[middle])) == 1
    turn = (np.degrees(lines.orientation[middle]) - degrees + 90) % 180 - 90
    assert abs(turn.mean()) < 1 and np.abs(turn).max() < 7
    assert lines.width[middle] == pytest.approx(width, abs=0.35)


def test_a_crossing_is_four_segments_whose_ends_are_not_swollen():
    lines = find_centrelines(np.maximum(bar(0, 5), bar(90, 5)))
    assert len(set(lines.segment)) == 4
    assert not ((lines.rows == 60) & (lines.columns == 60)).any()
    assert lines.width.max() < 6


def test_the_width_rule_is_a_parameter():
    faint = 0.6 * bar(0, 8)
    assert np.median(find_centrelines(faint).width) == pytest.approx(8, abs=0.1)
    fixed = find_centrelines(faint, lambda centre: np.full_like(centre, 0.5))
    assert np.median(fixed.width) == pytest.approx(8 - 4 * (0.5 / 0.6 - 0.5), abs=0.1)


@pytest.mark.parametrize("order", ORDERS)
def test_each_filter_is_the_gaussian_derivative(order):
    plane = camera.retina()[200:400, 100:300, 1].astype(np.float32)
    plane -= plane.mean()
    expected = ndimage.gaussian_filter(plane, 4, order[::-1]) * 4 ** sum(order)
    assert derivative(plane, 4, order) == pytest.approx(expected, abs=0.15)


def test_features_do_not_turn_with_the_line_and_each_colour_adds_its_own():
    at_centre = np.array([60]), np.array([60])
    level, slanted = (
        Bank([-bar(d, 6), -2 * bar(d, 6)]).features(range(2 * PER_PLANE), at_centre)[0]
        for d in (0, 35)
    )
    assert level == pytest.approx(slanted, abs=0.04)
    assert level[PER_PLANE:] == pytest.approx(2 * level[:PER_PLANE], abs=1e-4)


def test_mirroring_copies_the_value_as_far_inside_as_the_pixel_is_outside():
    ramp = np.tile(np.arange(10, dtype=np.float32), (3, 1))
    assert mirror_outside(ramp, ramp <= 6)[1].tolist() == [0, 1, 2, 3, 4, 5, 6, 5, 4, 3]


def test_the_background_is_a_gaussian_of_sigma_70():
    plane = camera.retina()[:630, :630, 1].astype(np.float32)
    assert np.abs(background(plane) - ndimage.gaussian_filter(plane, 70)).mean() < 0.2


def test_the_shipped_classifier_finds_a_drawn_vessel_in_a_field_630_wide():
    rgb = camera.retina().copy()
    stroke = cv2.line(
        np.zeros(rgb.shape[:2], np.float32), (480, 280), (550, 390), 1, 4, cv2.LINE_AA
    )
    rgb = (rgb * (1 - 0.25 * cv2.GaussianBlur(stroke, (0, 0), 1))[..., None]).astype(np.uint8)
    prepared = prepare(rgb, find_field(rgb), 630)
    probability = load_model(SHIPPED_MODELS)[1].vessels(prepared)
    on, off = (
        np.rint(prepared.to_source.inverse(point)).astype(int) for point in ((515, 335), (495, 345))
    )
    assert probability.shape[1] == 630
    assert probability[on[1], on[0]] > 0.7 > 0.2 > probability[off[1], off[0]]


def test_small_bright_spots_are_levelled_and_a_dark_line_is_not():
    plane = np.random.default_rng(0).normal(0, 0.1, (120, 120)).astype(np.float32)
    plane[:, 20:24] -= 5
    for column in range(60, 100, 10):
        plane[50:57, column : column + 7] += 5
    levelled = without_exudates(plane, np.ones(plane.shape, bool))
    assert levelled[50:57, 60:100].max() < 1
    assert np.allclose(levelled[:, 20:24], plane[:, 20:24], atol=0.3)
