from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.rig import camera
from tests.rig.inputs import aperture

from fundus_detector import Disc, Fovea, Landmarks, detect
from fundus_detector.arch import evenly, trusted_half
from fundus_detector.evaluation.arch import on_a_vein
from fundus_detector.fan import Fan
from fundus_detector.landmarks import Arch

VEINS = [(120, 245), (225, 158), (340, 174)], [(125, 480), (190, 580), (300, 608)]
"""Spots on the picture's upper and lower temporal vein, model-labelled."""


@pytest.mark.parametrize("method", ["network", "shape"])
def test_the_arch_runs_along_the_veins_from_the_disc_to_the_fovea_s_column(method):
    found = detect(camera.retina(), method)
    for half, spots in zip(found.arch.halves, VEINS, strict=True):
        line = evenly(np.array(half), 500)
        assert max(np.hypot(*(line - spot).T).min() for spot in spots) < 7
        assert np.hypot(*(line[0] - found.disc.point)) == pytest.approx(
            found.disc.diameter / 2, rel=0.25
        )
        assert line[-1, 0] == pytest.approx(found.fovea.x, abs=6)


def test_a_half_whose_vessels_do_not_show_is_left_out_and_named():
    rgb = camera.retina().copy()
    rgb[400:] = cv2.medianBlur(rgb, 61)[400:]
    found = detect(rgb)
    assert found.arch.superior and not found.arch.inferior
    assert found.reason == "the inferior arch is not clear"


def test_a_half_ends_where_its_vein_does_and_cuts_across_no_tissue():
    rgb = camera.retina().copy()
    rgb[:260, 240:] = cv2.medianBlur(rgb, 61)[:260, 240:]
    found = detect(rgb)
    assert max(x for x, _ in found.arch.superior) == pytest.approx(240, abs=15)
    assert found.arch.inferior[-1][0] == pytest.approx(found.fovea.x, abs=6)


@pytest.mark.parametrize(
    ("gap", "chance", "last"),
    [
        (slice(60, 66), 0, 59),
        (slice(60, 66), 0.4, 99),
        (slice(60, 61), 0, 99),
        (slice(9, 15), 0, 0),
    ],
)
def test_plain_tissue_ends_a_half_but_a_faint_stretch_or_a_crossing_does_not(gap, chance, last):
    line, chances = np.column_stack([np.arange(100.0), np.zeros(100)]), np.ones(100)
    chances[gap] = chance
    half = trusted_half(line, chances, Disc.circular((0, 0), 30, 1), (100, 0), 0.7)
    assert half[-1:] == (((last, 0),) if last else ())


def test_there_is_no_arch_without_a_disc_or_from_the_regression():
    assert detect(aperture((440, 352), 240)).arch is None
    found = detect(camera.retina(), "regression")
    assert (found.arch, found.reason) == (None, None)


@given(
    st.floats(0, 1),
    st.floats(0, 1),
    st.sampled_from([-200, 200]),
    st.floats(-80, 80),
    st.booleans(),
)
def test_unrolling_loses_no_position_and_keeps_the_halves_apart(across, down, x, y, upper):
    fan = Fan(np.array([x, y]), np.zeros(2), upper)
    assert fan.places(fan.points(np.array(across), np.array(down))) == pytest.approx(
        (across, down), abs=1e-6
    )
    assert (fan.points(np.array(0.8), np.array(0.5))[1] < 0) == upper


def test_the_measure_gives_nothing_for_a_half_that_is_missing_short_or_on_the_wrong_side():
    upper, lower = ((100, 270), (300, 100)), ((100, 330), (300, 500))
    veins = np.zeros((630, 630), np.uint8)
    cv2.polylines(veins, [np.array(upper), np.array(lower)], False, 1)
    disc, fovea = Disc.circular((100, 300), 60, 1), Fovea(300, 300, 1, True)
    found = Landmarks("ok", "", "", disc=disc, fovea=fovea)
    shares = {
        (upper, lower): 1,
        (upper, ()): 0.5,
        (upper, upper): 0.5,
        (upper, (lower[0], (200, 415))): 0.5,
        (upper, (lower[0], (300, 600))): 0.55,
    }
    for halves, share in shares.items():
        assert on_a_vein(replace(found, arch=Arch(*halves)), veins > 0, veins >= 0, 630) == share
