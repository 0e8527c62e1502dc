import dataclasses
import math
import shutil

import numpy as np
import pytest
from tests.rig import camera

from fundus_detector import detect
from fundus_detector.field import find_field
from fundus_detector.labels import Label
from fundus_detector.method import SHIPPED_MODELS
from fundus_detector.network.method import Network
from fundus_detector.network.training.examples import load_example
from fundus_detector.network.training.samples import macula_sample
from fundus_detector.network.views import cut_square


@pytest.mark.parametrize("cells", [(0, 1), (0, -1), (1, 0), (-1, 0)])
@pytest.mark.parametrize("way", [1, -1], ids=["left eye", "right eye"])
def test_a_first_look_that_is_off_is_drawn_back_to_the_fovea(cells, way):
    rgb, network = np.ascontiguousarray(camera.retina()[:, ::way]), Network(SHIPPED_MODELS)
    square, field, _ = cut_square(rgb, find_field(rgb))
    survey = network.networks.survey(square, field)
    fovea = network.find(square, field, survey)[0].fovea.point
    astray = dataclasses.replace(survey, fovea_heat=np.roll(survey.fovea_heat, cells, (0, 1)))
    drawn = network.find(square, field, astray)[0].fovea.point
    network.networks.pinpointer = None
    left = network.find(square, field, astray)[0].fovea.point
    assert math.dist(drawn, fovea) < 0.85 * math.dist(left, fovea)


def test_a_trained_model_without_a_pinpointer_works_under_its_own_name(tmp_path):
    ignore = shutil.ignore_patterns("pinpointer.onnx")
    folder = shutil.copytree(SHIPPED_MODELS, tmp_path / "model", ignore=ignore)
    plain, shipped = (detect(camera.retina(), model=one) for one in (folder, None))
    assert plain.disc == shipped.disc and plain.model != shipped.model
    assert 0 < math.dist(plain.fovea.point, shipped.fovea.point) < 5


def test_the_point_that_is_taught_stays_on_the_fovea(tmp_path):
    rgb = camera.retina().copy()
    x, y = map(round, camera.FOVEA)
    rgb[y - 6 : y + 7, x - 6 : x + 7] = 255
    label = Label(tmp_path, disc=camera.DISC, fovea=(x, y))
    example, random = load_example(label, lambda _: rgb), np.random.default_rng(0)
    samples = [macula_sample(example, random) for _ in range(30)]
    marks = [np.unravel_index(one["input"].sum(axis=2).argmax(), (112, 112)) for one in samples]
    misses = [math.dist(a[::-1], b["points"][0]) for a, b in zip(marks, samples, strict=True)]
    assert np.median(misses) < 4
