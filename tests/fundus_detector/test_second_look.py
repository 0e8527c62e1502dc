import dataclasses
import math

import numpy as np
import pytest
from tests.rig import camera

from fundus_detector.labels import Label
from fundus_detector.method import SHIPPED_MODELS
from fundus_detector.network.evidence import gather_evidence
from fundus_detector.network.method import Network
from fundus_detector.network.training.examples import load_example
from fundus_detector.network.training.samples import macula_sample


@pytest.mark.parametrize("cells", [(0, 1), (0, -1), (1, 0), (-1, 0)])
@pytest.mark.parametrize("way", [1, -1], ids=["left eye", "right eye"])
def test_a_first_look_that_is_off_is_drawn_back_to_the_fovea(cells, way):
    rgb, network = np.ascontiguousarray(camera.retina()[:, ::way]), Network(SHIPPED_MODELS)
    evidence = gather_evidence(network.networks, rgb)
    framing, survey = evidence.framing, evidence.survey
    fovea = network.find(framing, survey)[0].fovea.point
    astray = dataclasses.replace(survey, fovea_heat=np.roll(survey.fovea_heat, cells, (0, 1)))
    drawn = network.find(framing, astray)[0].fovea.point
    network.tuning = dataclasses.replace(network.tuning, pull=0)
    left = network.find(framing, astray)[0].fovea.point
    assert math.dist(drawn, fovea) < 0.85 * math.dist(left, fovea)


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
