"""A trained model, and its file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fundus_detector.arrays import Array
from fundus_detector.method import open_arrays
from fundus_detector.neighbours import Neighbours
from fundus_detector.vessels.probability import VesselClassifier

FILE = "regression.npz"


@dataclass(frozen=True, eq=False)
class Model:
    vessels: VesselClassifier
    disc: Neighbours
    fovea: Neighbours
    area: Array
    """Left, top, right and bottom of a left eye's foveal search area, from the disc."""
    diameter: float
    """The training set's usual disc, in the standard field."""
    weights: Array
    """(3, 4): intercept and slopes of the log odds that disc, fovea and side are right."""

    def save(self, folder: Path) -> None:
        parts = {"vessels": self.vessels.neighbours, "disc": self.disc, "fovea": self.fovea}
        arrays: dict[str, Any] = {
            "area": self.area,
            "diameter": self.diameter,
            "weights": self.weights,
        }
        for name, part in parts.items():
            arrays |= part.arrays(name)
        np.savez_compressed(folder / FILE, **arrays)


def load_model(folder: Path) -> tuple[str, Model]:
    """The model's name, and the model."""
    with open_arrays("regression", folder) as (name, saved):
        vessels, disc, fovea = (
            Neighbours.from_arrays(saved, part) for part in ("vessels", "disc", "fovea")
        )
        area, diameter, weights = saved["area"], float(saved["diameter"]), saved["weights"]
    return name, Model(VesselClassifier(vessels), disc, fovea, area, diameter, weights)
