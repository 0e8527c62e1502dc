"""The 2007 method's parts, against drawn shapes whose answers are known."""

import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.rig import camera

from fundus_detector import Detector, arch, detect
from fundus_detector.landmarks import Disc
from fundus_detector.neighbours import Neighbours
from fundus_detector.shape import atlas
from fundus_detector.shape.cost import normalised
from fundus_detector.shape.distribution import HALVES, Distribution, outline
from fundus_detector.shape.features import MIRROR_SIGNS, NAMES, pixel_features
from fundus_detector.shape.fit import anneal, onto_veins, powell
from fundus_detector.shape.scene import Scene, View
from fundus_detector.shape.veins import find_veins
from fundus_detector.shape.warp import warp
from fundus_detector.transform import Transform
from fundus_detector.vessels.centrelines import find_centrelines
from fundus_detector.vessels.prepare import Prepared

DISC, FOVEA = np.array([100.0, 265]), np.array([300.0, 265])


def vessel(up, reach):
    """An ellipse about the fovea, from the disc's edge to past the fovea's column."""
    angles = np.radians(np.linspace(9, 120, 200))
    return FOVEA + np.column_stack([-200 * np.cos(angles), -up * reach * np.sin(angles)])


SHAPE = arch.model_points(Disc.circular(DISC, 60, 1), FOVEA, (vessel(1, 200), vessel(-1, 200)))


def test_the_sixteen_points_lie_where_the_paper_puts_them():
    assert SHAPE[[0, 1, 2, 4]] == pytest.approx(
        np.array([DISC, FOVEA, (70, 265), (130, 265)]), abs=0.6
    )
    for half, up in zip(HALVES, (1, -1), strict=True):
        rays = np.column_stack([-np.cos(arch.ANGLES), -up * np.sin(arch.ANGLES)])
        assert SHAPE[half[1:]] == pytest.approx(FOVEA + 200 * rays, abs=1)
    assert np.hypot(*(outline(SHAPE) - DISC).T) == pytest.approx(30.7, abs=1)


@given(st.floats(-0.5, 0.5), st.floats(0.7, 1.4), st.floats(-99, 99))
def test_the_warp_undoes_a_turn_a_scale_and_a_shift_everywhere(angle, scale, shift):
    turn = scale * np.array(
        [[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]]
    )
    points = np.random.default_rng(0).uniform(0, 530, (50, 2))
    back = warp(points @ turn + shift, (SHAPE @ turn + shift)[None], SHAPE)[0]
    assert back == pytest.approx(points, abs=0.05)


def test_the_warp_lays_each_point_of_a_bent_shape_on_its_own():
    bent = SHAPE + np.random.default_rng(0).normal(0, 8, SHAPE.shape)
    assert warp(bent, bent[None], SHAPE)[0] == pytest.approx(SHAPE, abs=0.05)


def test_the_modes_are_one_deviation_long_and_give_back_a_shape():
    random = np.random.default_rng(0)
    shapes = SHAPE + random.normal(0, [30, 10], (900, 1, 2)) + random.normal(0, 0.01, (900, 16, 2))
    model = Distribution.fit(shapes)
    assert len(model.modes) == 14
    assert np.abs(model.shapes(np.ones(1)) - model.mean) == pytest.approx(
        np.tile([30, 0], (16, 1)), abs=1.5
    )
    assert model.shapes(model.weights(shapes[3])) == pytest.approx(shapes[3], abs=0.1)


def test_an_atlas_learns_which_way_vessels_run_where_and_fills_its_gaps():
    places = np.random.default_rng(0).uniform(0, 400, (200_000, 2))
    places = places[np.abs(places[:, 1] - 100) > 12]
    learnt = atlas.Atlas.fit(
        places, atlas.orientation_bins(np.where(places[:, 0] < 200, 3.1, np.pi / 2))
    )
    left, right = atlas.cells(np.array([[[50, 100], [60, 300]], [[350, 100], [9000, 300]]]))
    level, upright = atlas.orientation_bins(np.array([0.05, 1.6]))
    assert (level, upright) == (0, 5)
    assert max(learnt.cost(left, level), learnt.cost(right, upright)) < 0.1
    assert min(learnt.cost(left, upright), learnt.cost(right, level)) > 0.95
    assert atlas.width_bins(np.arange(20.0)[::-1]).tolist() == [n // 2 for n in range(19, -1, -1)]


def drawn_scene():
    """In each half, a wide dark vein with a gap in it, and a thin pale artery."""
    rgb, marked = np.full((530, 530, 3), 150, np.uint8), np.zeros((530, 530), np.float32)
    for up in (1, -1):
        for reach, width, level in ((160, 7, 90), (205, 3, 125)):
            parts = np.split(np.rint(vessel(up, reach)).astype(np.int32), [90, 94])[::2]
            cv2.polylines(rgb, parts, False, (level,) * 3, width)
            cv2.polylines(marked, parts, False, 1, width)
    probability = cv2.GaussianBlur(marked, (0, 0), 1)
    return Scene(
        Prepared(rgb, np.ones((530, 530), bool), Transform()),
        probability,
        find_centrelines(probability),
    )


def off_the_vein(points, up):
    return np.linalg.norm(points[:, None] - vessel(up, 160), axis=2).min(axis=1).max()


def test_the_path_follows_the_wider_darker_vessel_across_a_gap_and_takes_the_points_with_it():
    scene = drawn_scene()
    paths, moved = find_veins(scene.veins, DISC, FOVEA), onto_veins(View(scene, False), SHAPE)
    for path, half, up in zip(paths, HALVES, (1, -1), strict=True):
        assert off_the_vein(SHAPE[half], up) > 30
        assert off_the_vein(path[25:], up) < 3 and off_the_vein(moved[half[1:]], up) < 3


def test_the_153_features_of_a_mirrored_picture_differ_only_by_their_signs():
    rgb, inside = cv2.resize(camera.retina(), (241, 241)), np.ones((241, 241), bool)
    plain, mirrored = (
        pixel_features(Prepared(one, inside, Transform())) for one in (rgb, rgb[:, ::-1])
    )
    assert len(NAMES) == len(plain) == 153
    assert (
        np.abs(mirrored[..., ::-1] * MIRROR_SIGNS[:, None, None] - plain).mean(axis=(1, 2)).max()
        < 0.01
    )


def test_the_median_of_the_nearest_is_that_of_a_plain_search():
    random = np.random.default_rng(0)
    stored, queries = random.normal(size=(500, 4)), random.normal(size=(40, 4))
    model = Neighbours.fit(stored, values := random.uniform(0, 63, 500), np.arange(4), 11)
    distances = np.linalg.norm(((queries[:, None] - stored) / model.deviation), axis=2)
    expected = np.median(values[distances.argsort()[:, :11]], axis=1)
    assert model.median_chosen(queries) == pytest.approx(expected, abs=0.51)


def test_annealing_finds_the_deepest_of_two_hollows_where_powell_stays_in_the_nearest():
    deepest = np.array([2, -2, 1, 1])

    def cost(weights):
        return np.minimum((weights**2).sum(axis=1), ((weights - deepest) ** 2).sum(axis=1) - 1)

    assert anneal(cost) == pytest.approx(deepest, abs=0.3)
    assert powell(cost, np.full(4, 0.1)) == pytest.approx(0, abs=0.05)
    assert normalised(np.array([-4, 0, 1, 4, 8]), np.array([0, 1, 4])).tolist() == [
        -1,
        0,
        0.5,
        1,
        2,
    ]


def test_the_fit_finds_either_eye_the_same_on_every_run_and_explains_itself():
    found, mirrored = detect(camera.retina(), "shape"), detect(camera.retina()[:, ::-1], "shape")
    assert found == Detector("shape")(camera.retina())
    assert (found.side.value, mirrored.side.value, found.disc.outline_estimated) == (
        "L",
        "R",
        False,
    )
    assert (
        math.dist(found.disc.point, camera.DISC) < 15
        and math.dist(found.fovea.point, camera.FOVEA) < 25
    )
    assert len(Detector("shape").explain(camera.retina())) == 8
