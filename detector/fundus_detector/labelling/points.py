"""Model labels for photographs that have none, from many looks at each."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import TextIO

import cv2
import numpy as np

from fundus_detector.arrays import Array, Pixels
from fundus_detector.field import Field, centred_on
from fundus_detector.labels import Label, listed_name
from fundus_detector.network.evidence import gather_evidence
from fundus_detector.network.framing import Framing
from fundus_detector.network.method import Network
from fundus_detector.network.views import SQUARE, View
from fundus_detector.transform import Transform

_TURNS = -10, 0, 10
_LEAST_CONFIDENCE = 0.6, 0.3
"""For the disc, and for the fovea, which must pass the other tests too."""
_MOST_SCATTER = 5.0, 12.0
"""In pixels of the square: the median distance of the looks' answers from their own median."""


@dataclass(frozen=True)
class ModelLabel:
    """Points are in the photograph's pixels. A doubtful one is None."""

    label: Label
    disc: tuple[float, float] | None
    fovea: tuple[float, float] | None
    is_macula_centred: bool


def needs_label(label: Label) -> bool:
    """Whether it is for training and has no landmark."""
    return label.split == "train" and not (label.disc or label.fovea or label.disc_mask)


def make_label(network: Network, label: Label, rgb: Pixels) -> ModelLabel:
    """Keep the points on which turned and upturned views agree, and that fit the labelled side."""
    view = gather_evidence(network.networks, rgb).framing.view
    square, field, to_source = view.square, view.field, view.to_source
    looks = np.array([_look(network, square, field, *view) for view in product(_TURNS, (1, -1))])
    middle = np.median(looks, axis=0)
    scatter = np.median(np.linalg.norm(looks[..., :2] - middle[:, :2], axis=2), axis=0)
    has_disc, has_fovea = (middle[:, 2] >= _LEAST_CONFIDENCE) & (scatter <= _MOST_SCATTER)
    disc, fovea = middle[:, :2]
    on_its_side = label.side != ("L" if disc[0] > fovea[0] else "R")
    in_reach = 0.28 < np.linalg.norm(fovea - disc) / SQUARE < 0.7
    has_fovea &= has_disc and on_its_side and in_reach and not _is_glare(square, fovea)
    return ModelLabel(
        label,
        to_source(disc) if has_disc else None,
        to_source(fovea) if has_fovea else None,
        bool(has_fovea) and centred_on(field, tuple(disc), tuple(fovea), field.width) == "macula",
    )


def _is_glare(square: Pixels, point: Array) -> bool:
    """A network that knows macular scars takes a flash reflection for one."""
    spot, around = (
        cv2.getRectSubPix(square, (n, n), point.tolist())[..., 1].mean() for n in (31, 101)
    )
    return bool(spot > 1.02 * around and around > 20)


def _look(network: Network, square: Pixels, field: Field, degrees: float, upright: int) -> Array:
    """(2, 3): x, y and confidence of the disc's and the fovea's centres."""
    middle = np.full(2, (SQUARE - 1) / 2)
    linear = np.diag([1, upright]) @ cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2]
    turned = cv2.warpAffine(
        square, np.column_stack([linear, middle - linear @ middle]), (SQUARE, SQUARE)
    )
    view = View(turned, Field((field.border - middle) @ linear.T + middle), Transform())
    framing = Framing(view, network.networks.sight(view))
    found, _ = network.find(framing, network.networks.survey(view))
    assert found.disc and found.fovea
    points = np.array([found.disc.point, found.fovea.point])
    return np.column_stack(
        [(points - middle) @ linear + middle, [found.disc.confidence, found.fovea.confidence]]
    )


def write_labels(made: Iterable[ModelLabel], folder: Path, model: str, stream: TextIO) -> None:
    """Images are named from `folder`, that of the table which lists them."""
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(["image", "disc_x", "disc_y", "fovea_x", "fovea_y", "note"])
    for one in made:
        if one.disc:
            cells = [f"{value:.1f}" for value in (*one.disc, *(one.fovea or ()))]
            name = listed_name(one.label, folder)
            writer.writerow([name, *[*cells, "", ""][:4], f"model-labelled by {model}"])
