"""Other cameras' scales, turns and edges, made from one 45° photograph."""

import math
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage import data
from tests.rig import camera
from tests.rig.inputs import NO_FUNDUS, aperture, ultra_wide

from fundus_detector import detect
from fundus_detector.evaluation.spoiling import cut_disc, turn
from fundus_detector.field import find_field
from fundus_detector.method import SHIPPED_MODELS
from fundus_detector.network.evidence import gather_evidence
from fundus_detector.network.method import Network
from fundus_detector.verdict import network_findings

SPAN = math.dist(camera.DISC, camera.FOVEA)


@cache
def upright():
    return detect(camera.retina())


def assert_right(found, moved):
    assert math.dist(found.disc.point, moved(camera.DISC)) < SPAN / 20
    assert math.dist(found.fovea.point, moved(camera.FOVEA)) < SPAN / 12
    assert found.disc.diameter == pytest.approx(upright().disc.diameter, rel=0.1)


@settings(max_examples=25)
@given(st.floats(-180, 180))
def test_landmarks_follow_any_turn_and_only_a_level_eye_has_a_side(degrees):
    turned, back = turn(camera.retina(), degrees)
    found = detect(turned)
    assert_right(found, back.inverse)
    tilt = abs((upright().disc_fovea.degrees - degrees + 90) % 180 - 90)
    if tilt > 38:
        assert (found.side, found.arch, found.disc_fovea.degrees) == (None, None, None)
        assert "turned" in found.reason
    elif tilt < 32 and abs(degrees) < 90:
        assert found.side.value == "L"
        assert np.mean(found.arch.superior, axis=0)[1] < np.mean(found.arch.inferior, axis=0)[1]


@pytest.mark.parametrize("degrees", [0, 25, 90])
def test_the_pole_of_a_two_laser_wide_field_is_measured_at_its_own_scale(degrees):
    turned, back = turn(ultra_wide(), degrees)
    found = detect(turned)
    assert_right(found, lambda point: back.inverse((point[0] + 600, point[1] + 400)))
    assert found.window_width < found.field_width / 2
    assert (found.field, found.disc.whole) == ("macula", True)


@pytest.mark.parametrize("method", ["regression", "shape"])
@pytest.mark.parametrize("picture", [ultra_wide, lambda: turn(camera.retina(), 70)[0]])
def test_the_classical_methods_decline_what_their_papers_do_not_cover(method, picture):
    found = detect(picture(), method)
    assert (found.status, found.disc, found.fovea, found.side) == ("ungradable", None, None, None)
    assert "upright fields of up to 60°" in found.reason


def test_a_field_of_twenty_degrees_gives_the_landmark_that_it_shows():
    on_disc, on_fovea = (detect(aperture(point, 150)) for point in ((150, 323), camera.FOVEA))
    assert math.dist(on_disc.disc.point, camera.DISC) < 10 and not on_disc.fovea.in_view
    assert math.dist(on_fovea.fovea.point, camera.FOVEA) < 15 and on_fovea.disc is None


@pytest.mark.parametrize("lost", [0.15, 1 / 3])
def test_a_cut_disc_is_completed_and_said_to_be_cut(lost):
    whole = upright().disc
    cut = cut_disc(camera.retina(), find_field(camera.retina()), whole.point, whole.diameter, lost)
    found = detect(cut).disc
    assert (whole.whole, found.whole) == (True, False)
    assert found.diameter == pytest.approx(whole.diameter, rel=0.07)
    assert math.dist(found.point, whole.point) < 0.07 * whole.diameter


def test_the_discs_point_is_the_centre_of_its_outline():
    moments = cv2.moments(np.array(upright().disc.outline, np.float32))
    centre = moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]
    assert upright().disc.point == pytest.approx(centre, abs=0.01)


OTHER_SUBJECTS = "a scanned page", "an OCT scan in colour", "a cup of coffee", "a portrait"


@pytest.mark.parametrize(
    "picture", [data.chelsea, data.rocket, *map(NO_FUNDUS.get, OTHER_SUBJECTS)]
)
def test_another_subject_is_skipped(picture):
    found = detect(picture())
    assert (found.status, found.side) == ("skipped", None)


@pytest.mark.parametrize("name", ["black", "white", "a closed lid"])
def test_a_failed_attempt_asks_for_a_retake(name):
    found = detect(NO_FUNDUS[name]())
    assert (found.status, found.side) == ("ungradable", None)


def test_in_a_wide_field_a_fovea_too_far_for_the_discs_size_is_withdrawn():
    network = Network(SHIPPED_MODELS)
    evidence = gather_evidence(network.networks, ultra_wide())
    seen, _ = network.find(evidence.framing, evidence.survey)
    strayed = replace(seen, fovea=replace(seen.fovea, x=seen.disc.x + 4 * seen.disc.diameter))
    assert network_findings(seen, evidence).fovea and not network_findings(strayed, evidence).fovea


def test_a_classical_method_still_takes_a_field_of_sixty_degrees():
    pole = cv2.copyMakeBorder(
        camera.retina()[110:-110, 40:-110], 110, 110, 110, 250, cv2.BORDER_REPLICATE
    )
    found = detect(pole, "regression")
    assert found.window_width < found.field_width and "60°" not in (found.reason or "")
