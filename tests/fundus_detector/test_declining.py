import dataclasses
import math
import shutil

import numpy as np
import pytest
from tests.rig import camera
from tests.rig.inputs import NO_FUNDUS, aperture, glow

from fundus_detector import Fovea, Landmarks, ModelError, Side, detect
from fundus_detector.detector import METHODS
from fundus_detector.evaluation.spoiling import STEPS, spoil
from fundus_detector.field import find_field
from fundus_detector.landmarks import RIGHT_WITHIN, Fault
from fundus_detector.mask import disc_mask
from fundus_detector.method import SHIPPED_MODELS, Findings
from fundus_detector.network.evidence import gather_evidence
from fundus_detector.network.method import Network
from fundus_detector.network.training.disease import myelinate, swell
from fundus_detector.network.training.lighting import shade
from fundus_detector.verdict import capped, vouch


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("fault", [Fault.TOO_DARK, Fault.TOO_BRIGHT, Fault.OUT_OF_FOCUS])
def test_a_photograph_spoilt_in_steps_is_right_or_declined_with_the_matching_reason(method, fault):
    field = find_field(camera.retina())
    for step in range(1, STEPS + 1):
        found = detect(spoil(camera.retina(), field, fault, step), method)
        assert found.status == "ok" or (found.status, found.reason) == (
            "ungradable",
            fault.value,
        ), step
        for answer, truth in ((found.disc, camera.DISC), (found.fovea, camera.FOVEA)):
            assert answer is None or math.dist(answer.point, truth) < RIGHT_WITHIN * field.width
    assert found.status == "ungradable"


@pytest.mark.parametrize("name", NO_FUNDUS)
def test_the_regression_too_finds_no_landmark_where_there_is_no_fundus(name):
    found = detect(NO_FUNDUS[name](), "regression")
    assert (found.disc, found.fovea) == (None, None) and found.reason


def test_the_regression_never_passes_off_bright_atrophy_as_the_disc():
    for spot in ((450, 200), (260, 480), (215, 325)):
        found = detect(glow(spot, 75, (255, 245, 200)), "regression")
        assert found.disc is None or math.dist(found.disc.point, camera.DISC) < 40


def test_a_dim_photograph_that_is_blurred_is_out_of_focus():
    dim, field = camera.retina() // 4, find_field(camera.retina())
    assert detect(dim).status == "ok"
    assert detect(spoil(dim, field, Fault.OUT_OF_FOCUS, STEPS)).reason == "out of focus"


def surveyed():
    network = Network(SHIPPED_MODELS)
    evidence = gather_evidence(network.networks, camera.retina())
    return evidence, network.find(evidence.framing, evidence.survey)[0]


def test_a_sharp_photograph_is_never_called_out_of_focus():
    evidence, _ = surveyed()
    blank, nothing = Landmarks("skipped", "network", ""), Findings(None, None, None)
    verdict = vouch(blank, nothing, evidence)
    assert (verdict.status, verdict.fault) == ("ungradable", None)
    assert "a person should look" in verdict.reason


@pytest.mark.parametrize("seed", range(5))
def test_a_swollen_disc_is_found(seed):
    swollen = swell(camera.retina(), np.array(camera.DISC), 110, np.random.default_rng(seed))
    assert math.dist(detect(swollen).disc.point, camera.DISC) < 25


@pytest.mark.parametrize("seed", range(5))
def test_a_shadow_beside_the_macula_is_not_taken_for_the_fovea(seed):
    shaded = shade(camera.retina(), np.array(camera.FOVEA), np.random.default_rng(seed))
    assert math.dist(detect(shaded).fovea.point, camera.FOVEA) < 25


def test_a_field_with_neither_landmark_is_badly_positioned_and_has_no_side():
    found = detect(aperture((400, 565), 130))
    assert (found.reason, found.side) == ("badly positioned", None)


def test_a_disc_out_of_view_gives_an_empty_mask():
    found = detect(aperture((440, 352), 240))
    assert (found.disc, found.field) == (None, "macula") and "disc is out of view" in found.reason
    assert not disc_mask(found, 9, 9).pixels().any()


def test_a_fovea_out_of_view_is_estimated():
    found = detect(aperture((140, 323), 160))
    assert (found.field, found.side.value, found.fovea.in_view) == ("disc", "L", False)
    assert math.dist(found.fovea.point, camera.FOVEA) < found.disc.diameter


@pytest.mark.parametrize(("side", "confidence", "given"), [(0.9, 0.2, True), (0.7, 0.9, False)])
def test_an_estimate_is_given_only_with_a_side(side, confidence, given):
    evidence, seen = surveyed()
    disc = seen.disc
    found = Findings(disc, Fovea(600, 250, confidence, in_view=False), Side("L", side))
    blank = Landmarks("skipped", "network", "")
    verdict = vouch(blank, found, evidence)
    assert (verdict.disc, verdict.fovea is not None) == (disc, given)


def test_a_model_of_an_earlier_release_is_refused_with_the_step_to_take(tmp_path):
    ignore = shutil.ignore_patterns("scout.onnx")
    folder = shutil.copytree(SHIPPED_MODELS, tmp_path / "model", ignore=ignore)
    with pytest.raises(ModelError, match=r"scout\.onnx.*train into it again"):
        detect(camera.retina(), model=folder)


@pytest.mark.parametrize("seed", range(5))
def test_myelinated_fibres_do_not_cost_the_fovea(seed):
    hidden = myelinate(camera.retina(), np.array(camera.DISC), 100, np.random.default_rng(seed))
    assert math.dist(detect(hidden).fovea.point, camera.FOVEA) < 25


def test_a_plain_fovea_stands_where_the_disc_is_there_but_cannot_be_outlined():
    evidence, seen = surveyed()
    blank = Landmarks("skipped", "network", "")
    verdict = vouch(blank, Findings(None, seen.fovea, seen.side), evidence)
    assert (verdict.fovea, verdict.reason) == (seen.fovea, "the disc is not clear")
    elsewhere = dataclasses.replace(seen.fovea, y=seen.fovea.y + 90)
    assert vouch(blank, Findings(None, elsewhere, seen.side), evidence).status == "ungradable"


def test_results_are_frozen_and_wrong_arguments_are_named():
    with pytest.raises(dataclasses.FrozenInstanceError):
        detect(camera.retina()).disc.x = 0
    with pytest.raises(ValueError, match="not float64"):
        detect(np.zeros((9, 9, 3)))
    with pytest.raises(ModelError, match="network, regression"):
        detect(camera.retina(), "hough")


def test_the_network_can_withdraw_a_classical_answer_and_never_supplies_one():
    evidence, seen = surveyed()
    near = dataclasses.replace(seen.disc, x=seen.disc.x + 9)
    wrong = Findings(near, Fovea(400, 100, 0.99, True), Side("R", 0.99))
    left = capped(wrong, seen, evidence)
    assert (left.disc.point, left.fovea.point, left.side) == (near.point, (400, 100), None)
    assert left.fovea.confidence < 0.01 < 0.9 < left.disc.confidence


@pytest.mark.parametrize(
    ("found", "given"), [(Side("L", 0.9), "L"), (Side("L", 0.7), None), (Side("R", 0.99), None)]
)
def test_a_sure_side_stands_by_an_unclear_disc_unless_the_network_sees_the_other(found, given):
    evidence, _ = surveyed()
    left = capped(Findings(None, None, found), Findings(None, None, Side("L", 0.99)), evidence)
    blank = Landmarks("skipped", "shape", "")
    verdict = vouch(blank, left, evidence)
    assert (verdict.status, verdict.side and verdict.side.value) == ("ungradable", given)
