"""The fovea of one photograph, carried to another of the same eye."""

import math
from pathlib import Path

import cv2
import numpy as np
import pytest
from tests.rig import camera

from fundus_detector.labelling.pairs import carry, carry_foveas, features_of
from fundus_detector.labelling.points import ModelLabel
from fundus_detector.labels import Label


def aimed_elsewhere():
    """The sample with its disc nearer the middle, turned, and its macula blacked out."""
    rgb = camera.retina().copy()
    lit = rgb.max(axis=2, keepdims=True) > 10
    cv2.circle(rgb, np.rint(camera.FOVEA).astype(int).tolist(), 80, (15, 12, 12), -1)
    move = cv2.getRotationMatrix2D(camera.DISC, 6, 1) + np.array([[0, 0, 170], [0, 0, 10]])
    moved = np.maximum(cv2.warpAffine(rgb, move, rgb.shape[1::-1]), 25) * lit
    return moved, move @ [*camera.FOVEA, 1]


def test_a_fovea_in_shadow_is_taken_only_from_the_same_eye():
    shaded, truth = aimed_elsewhere()
    guess, names = (9.0, 9.0), {"p1_2": "L", "p1_3": "R", "p2_1": "L"}
    made = [ModelLabel(Label(Path("p1_1"), side="L"), camera.DISC, camera.FOVEA, True)]
    made += [
        ModelLabel(Label(Path(n), side=side), guess, guess, False) for n, side in names.items()
    ]
    first, second, *others = carry_foveas(
        made, lambda path: camera.retina() if path.name == "p1_1" else shaded
    )
    assert first == made[0]
    assert math.dist(second.fovea, truth) < 4
    assert others == made[2:]


@pytest.mark.parametrize("change", [np.flipud, np.zeros_like], ids=["other vessels", "no vessels"])
def test_nothing_is_carried_to_a_photograph_that_does_not_match(change):
    other = np.ascontiguousarray(change(camera.retina()))
    assert carry(camera.FOVEA, features_of(camera.retina()), features_of(other)) is None
