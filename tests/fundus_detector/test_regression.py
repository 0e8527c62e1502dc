"""The 2009 method, against drawn shapes whose answers are known."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsRegressor
from tests.fundus_detector.test_vessels import X, Y, bar
from tests.rig import camera

from fundus_detector import Detector, detect
from fundus_detector.labels import Label
from fundus_detector.neighbours import Neighbours
from fundus_detector.regression import training
from fundus_detector.regression.search import sweep
from fundus_detector.regression.templates import DISC_FEATURES, FOVEA_FEATURES, RADIUS, Templates
from fundus_detector.selection import choose_k, floating_selection
from fundus_detector.vessels.centrelines import find_centrelines

EVERYWHERE, CENTRE = np.ones(X.shape, bool), np.array([[60, 60]])


def measured(vessels, green=0 * X, inside=EVERYWHERE):
    templates = Templates(green, inside, find_centrelines(vessels))
    disc = dict(zip(DISC_FEATURES, templates.disc(CENTRE)[0], strict=True))
    return disc, dict(zip(FOVEA_FEATURES, templates.fovea(CENTRE)[0], strict=True))


def test_border_features_describe_the_vessels_that_leave_each_quadrant():
    spokes = np.maximum.reduce(
        [bar(90, 8) * (Y < -22), bar(60, 4) * (Y < -20), bar(0, 4) * (X > 22)]
    )
    disc, fovea = measured(spokes)
    assert (len(disc), len(fovea)) == (32, 34) and list(disc.values())[:30] == list(fovea.values())[
        :30
    ]
    expected = {
        "number of vessels (I)": 2,
        "mean width (I)": 0.75,
        "deviation of width (I)": 0.25,
        "mean orientation difference (I)": 0.25,
        "deviation of orientation difference (I)": 0.25,
        "greatest width (I)": 1,
        "orientation of the widest (I)": math.pi / 2,
        "number of vessels (II)": 1,
        "mean width (II)": 0.5,
        "mean orientation difference (II)": 0,
    }
    assert {name: disc[name] for name in expected} == pytest.approx(expected, abs=0.06)
    assert not any(value for name, value in disc.items() if name.endswith(("(III)", "(IV)")))


@given(st.integers(0, 179))
def test_no_line_slips_through_the_border(degrees):
    disc, _ = measured(bar(degrees, 3))
    assert sum(value for name, value in disc.items() if name.startswith("number")) >= 2


def test_density_and_mean_width_come_from_the_pixels_under_the_template():
    disc, _ = measured(bar(0, 5))
    assert disc["vessel density"] == pytest.approx(5 * 80 / (math.pi * RADIUS**2), rel=0.02)
    assert disc["mean width under the template"] == pytest.approx(5, rel=0.03)


def test_intensity_is_measured_in_the_whole_the_inner_and_the_outer_part():
    blob = np.where(np.hypot(X, Y) <= 2 * RADIUS / 3, -9, 0).astype(np.float32)
    disc, fovea = measured(0 * X, blob)
    assert list(disc.values())[-2:] == pytest.approx([-4, 9 * math.sqrt(20) / 9], abs=0.05)
    assert list(fovea.values())[-4:] == pytest.approx([0, 0, -9, 0], abs=0.02)
    assert measured(0 * X, X + 100 * (X > 0), X <= 0)[0]["mean intensity"] == pytest.approx(
        -4 * RADIUS / 3 / math.pi, abs=0.4
    )


def test_a_sweep_finds_the_least_predicted_distance_between_its_grid_points():
    def predict(points):
        return np.minimum(np.linalg.norm(points - (143, 97), axis=1), RADIUS)

    found = sweep(predict, np.ones((200, 300), bool), (0, 0, 300, 200), 10)
    assert found.point == (143, 97) and 15 < found.distance < 20
    assert sweep(predict, np.ones((200, 300), bool), (400, 0, 500, 50), 5).distance == RADIUS


def test_sampling_takes_a_grid_near_the_target_and_500_spots_anywhere():
    points, distances = training.sample(
        lambda points: points,
        np.ones((630, 630), bool),
        np.array([300, 200]),
        np.random.default_rng(0),
    )
    assert len(points) == 81 + 500 and not ((points[:81] - (300, 200)) % 8).any()
    assert distances == pytest.approx(np.minimum(np.linalg.norm(points - (300, 200), axis=1), 40))


@given(st.integers(0, 99), st.integers(1, 30))
def test_neighbours_agree_with_scikit_learn(seed, k):
    random = np.random.default_rng(seed)
    features, values, queries = (
        random.normal(3, [1, 9, 4], (200, 3)),
        random.random(200),
        random.normal(3, 3, (20, 3)),
    )
    model = Neighbours.fit(features, values, np.array([2, 1]), k)
    expected = (
        KNeighborsRegressor(k)
        .fit(model.samples, values)
        .predict((queries[:, [2, 1]] - model.mean) / model.deviation)
    )
    assert np.median(np.abs(model.predict(queries) - expected)) < 1e-6


def test_floating_selection_drops_an_early_choice_that_later_ones_make_useless():
    errors = {(0,): 5, (0, 1): 4, (0, 1, 2): 3, (1, 2): 2, (1, 2, 3): 1}
    assert floating_selection(5, lambda subset: errors.get(subset, 9), 1, 5) == (1, 2, 3)


def test_k_is_small_for_clean_values_and_large_for_noisy_ones():
    random = np.random.default_rng(0)

    def best(noise):
        parts = (random.random((400, 1)) for _ in range(2))
        return choose_k(*((x, np.sin(9 * x[:, 0]) + random.normal(0, noise, 400)) for x in parts))

    assert best(0) <= 5 < 15 <= best(2)


@pytest.mark.parametrize("side", ["L", "R"])
def test_the_shipped_model_finds_both_landmarks_and_the_side(side):
    flip = (lambda x: x) if side == "L" else (lambda x: camera.SIZE - 1 - x)
    found = detect(camera.retina() if side == "L" else camera.retina()[:, ::-1], "regression")
    assert math.dist((flip(found.disc.x), found.disc.y), camera.DISC) < 25
    assert math.dist((flip(found.fovea.x), found.fovea.y), camera.FOVEA) < 15
    assert found.side.value == side


def test_a_model_trained_on_a_sites_own_labels_works_and_has_its_own_name(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_FOR_SELECTION", (300, 150))
    labels = [Label(tmp_path / str(n), disc=camera.DISC, fovea=camera.FOVEA) for n in range(99)]
    chosen = [
        *[one for one in labels if one.for_learning][:4],
        next(one for one in labels if one.for_tuning),
    ]
    training.train_regression(chosen, lambda _: camera.retina(), tmp_path, print)
    found = Detector("regression", tmp_path)(camera.retina())
    assert math.dist(found.disc.point, camera.DISC) < 15
    assert found.model != Detector("regression").model
