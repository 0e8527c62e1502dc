"""A few steps of real training. It needs torch, so only `make test-training` runs it."""

import math

import cv2
import numpy as np
import onnxruntime
import pytest
import torch
from tests.rig import camera
from tests.rig.programs import fundusd

from fundus_detector import detect
from fundus_detector.method import SHIPPED_MODELS
from fundus_detector.network.method import NETWORKS
from fundus_detector.network.training.architecture import Assessor, Locator, Refiner
from fundus_detector.network.training.weights import restore


@pytest.mark.parametrize(
    ("kind", "name", "size"),
    [(Locator, "scout", 192), (Refiner, "refiner", 160), (Assessor, "assessor", 320)],
)
def test_shipped_weights_give_the_same_answers_once_restored(kind, name, size):
    path, network = SHIPPED_MODELS / f"{name}.onnx", kind(pretrained=False)
    pictures = torch.randn(4, size, size, 3, generator=torch.Generator().manual_seed(0))
    restore(network, path, pictures)
    expected = onnxruntime.InferenceSession(path).run(None, {"pictures": pictures[:1].numpy()})
    with torch.no_grad():
        found = network.eval()(pictures[:1])
    assert found[0].numpy().ravel() == pytest.approx(expected[0].ravel(), abs=1e-3)


def write_labels(folder, fovea):
    camera.save(camera.jpeg(), folder / "a.jpg")
    mask = cv2.circle(np.zeros((camera.SIZE,) * 2, np.uint8), camera.DISC, 52, 255, -1)
    cv2.imwrite(folder / "disc.png", mask)
    points = ",".join(map(str, (*camera.DISC, *fovea)))
    vein = " ".join(f"{x:.0f} {y:.0f}" for x, y in detect(camera.retina()).arch.superior)
    (folder / "labels.csv").write_text(
        "image,disc_x,disc_y,fovea_x,fovea_y,p1_x,p1_y,p2_x,p2_y,superior,disc_mask,note\n"
        f"a.jpg,{points},{points},{vein},disc.png,quality 1; clarity 10; artefact 0\n"
    )


def train(folder, networks):
    steps = (f"--{name}-steps={2 * (name in networks)}" for name in NETWORKS)
    fundusd("train", "network", "labels.csv", *steps, cwd=folder, timeout=600)
    return {name: (folder / "model" / f"{name}.onnx").read_bytes() for name in NETWORKS}


def test_every_network_trains_on_from_the_shipped_weights_and_new_labels_are_learnt(tmp_path):
    write_labels(tmp_path, camera.FOVEA)
    first = train(tmp_path, NETWORKS)
    assert all(first[name] != (SHIPPED_MODELS / f"{name}.onnx").read_bytes() for name in first)
    found = detect(camera.retina(), model=tmp_path / "model")
    assert math.dist(found.disc.point, camera.DISC) < 10
    assert math.dist(found.fovea.point, camera.FOVEA) < 15

    write_labels(tmp_path, (camera.FOVEA[0] + 9, camera.FOVEA[1]))
    second = train(tmp_path, ["pinpointer"])
    assert [name for name in NETWORKS if first[name] != second[name]] == ["pinpointer"]
