import numpy as np
import pytest
from skimage import data
from tests.rig import camera
from tests.rig.inputs import aperture

from fundus_detector import Advice, detect
from fundus_detector.detector import load_detector
from fundus_detector.evaluation.spoiling import spoil
from fundus_detector.field import find_field
from fundus_detector.landmarks import Fault


def test_a_good_photograph_is_adequate_and_its_distances_to_the_edge_are_true():
    found = detect(camera.retina())
    assert (found.quality.clear, found.quality.positioned, found.quality.advice) == (
        True,
        True,
        None,
    )
    rim = found.aperture
    assert (rim.x, rim.y, rim.diameter) == pytest.approx((351, 349, 697), abs=8)
    for point, radius in ((found.fovea, 0), (found.disc, 0.5)):
        inside = rim.diameter / 2 - np.hypot(point.x - rim.x, point.y - rim.y)
        assert point.to_edge == pytest.approx(inside / found.disc.diameter - radius, abs=0.1)


@pytest.mark.parametrize(
    ("fault", "step", "advice"),
    [
        (Fault.OUT_OF_FOCUS, 2, Advice.REFOCUS),
        (Fault.TOO_DARK, 3, Advice.MORE_LIGHT),
        (Fault.TOO_BRIGHT, 2, Advice.LESS_LIGHT),
    ],
)
def test_a_spoilt_photograph_is_not_clear_and_the_advice_fits(fault, step, advice):
    quality = detect(spoil(camera.retina(), find_field(camera.retina()), fault, step)).quality
    assert (quality.clear, quality.positioned, quality.advice) == (False, True, advice)
    assert quality.score < detect(camera.retina()).quality.score


def test_a_shadow_on_the_fovea_asks_to_wait_for_the_pupil():
    rows, columns = np.indices((camera.SIZE,) * 2)
    light = 1 - np.exp(-((np.hypot(columns - camera.FOVEA[0], rows - camera.FOVEA[1]) / 170) ** 3))
    shaded = (camera.retina() * light[..., None]).astype(np.uint8)
    assert detect(shaded).quality.advice is Advice.WAIT_FOR_PUPIL


@pytest.mark.parametrize("way", [1, -1], ids=["left eye", "right eye"])
@pytest.mark.parametrize(
    ("centre", "advice"),
    [
        ((500, 360), Advice.AIM_NASALLY),
        ((330, 210), Advice.AIM_LOWER),
        ((330, 490), Advice.AIM_HIGHER),
    ],
)
def test_a_field_that_is_aimed_amiss_says_where_to_aim(centre, advice, way):
    quality = detect(np.ascontiguousarray(aperture(centre, 270)[:, ::way])).quality
    assert (quality.positioned, quality.advice) == (False, advice)


def test_a_well_aimed_narrow_field_passes_and_a_site_can_ask_for_more():
    assert detect(aperture(camera.FOVEA, 190)).quality.positioned
    assert not load_detector("network", None)(camera.retina(), edge_margin=4).quality.positioned


def test_another_subject_has_no_quality():
    assert detect(data.coffee()).quality is None
