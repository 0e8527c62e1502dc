"""A trained model, and its file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fundus_detector.arrays import Array
from fundus_detector.method import open_arrays
from fundus_detector.neighbours import Neighbours
from fundus_detector.shape.atlas import Atlas
from fundus_detector.shape.distribution import Distribution
from fundus_detector.shape.scene import COLOURS
from fundus_detector.vessels.probability import VesselClassifier


@dataclass(frozen=True, eq=False)
class Model:
    vessels: VesselClassifier
    distribution: Distribution
    orientations: Atlas
    widths: Atlas
    regressors: list[Neighbours]
    """For each point: from a pixel's features to its distance from that point."""
    unseen: Array
    """For each point, the distance that stands in when it lies outside the field."""
    ranges: Array
    """(3, n): evenly spaced quantiles of each term of the cost, on the training set."""
    weights: Array
    """(3, n): intercept and slopes of the log odds that disc, fovea and side are right."""

    def save(self, folder: Path) -> None:
        arrays: dict[str, Any] = {
            **vars(self.distribution),
            "atlases": np.array([self.orientations.chances, self.widths.chances], np.float16),
            "unseen": self.unseen,
            "ranges": self.ranges,
            "weights": self.weights,
            **self.vessels.neighbours.arrays("vessels"),
        }
        for number, regressor in enumerate(self.regressors, 1):
            arrays |= regressor.arrays(f"p{number}")
        np.savez_compressed(folder / "shape.npz", **arrays)


def load_model(folder: Path) -> tuple[str, Model]:
    """The model's name, and the model."""
    with open_arrays("shape", folder) as (name, saved):
        orientations, widths = map(Atlas, saved["atlases"].astype(np.float32))
        return name, Model(
            VesselClassifier(Neighbours.from_arrays(saved, "vessels"), COLOURS),
            Distribution(saved["mean"], saved["modes"]),
            orientations,
            widths,
            [Neighbours.from_arrays(saved, f"p{n + 1}") for n in range(len(saved["mean"]))],
            saved["unseen"],
            saved["ranges"],
            saved["weights"],
        )
