"""What is measured on a photograph before the fit, and how it looks as a left eye."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fundus_detector.arrays import Array, Pixels
from fundus_detector.field import Field
from fundus_detector.shape.atlas import orientation_bins, width_bins
from fundus_detector.shape.features import MIRROR_SIGNS, STEP, pixel_features
from fundus_detector.shape.veins import vein_image
from fundus_detector.vessels.centrelines import Centrelines, find_centrelines
from fundus_detector.vessels.prepare import Prepared, prepare
from fundus_detector.vessels.probability import VesselClassifier

FIELD_WIDTH = 530
COLOURS = 1, 0, 2
_EDGE = 0.5


@dataclass(frozen=True, eq=False)
class Scene:
    prepared: Prepared
    probability: Array
    lines: Centrelines

    @cached_property
    def features(self) -> Array:
        return pixel_features(self.prepared)

    @cached_property
    def veins(self) -> Array:
        return vein_image(self.prepared, self.probability, self.lines)


def measure(rgb: Pixels, field: Field, vessels: VesselClassifier) -> Scene:
    prepared = prepare(rgb, field, FIELD_WIDTH)
    probability = vessels(prepared)
    lines = find_centrelines(probability, lambda centre: np.minimum(0.8 * centre, _EDGE))
    return Scene(prepared, probability, lines)


@dataclass(frozen=True, eq=False)
class View:
    """A scene in the model's frame: with the field's centre in the middle, and perhaps mirrored."""

    scene: Scene
    mirrored: bool

    def to_scene(self, points: Array) -> Array:
        return np.asarray(points * self._sign + self._offset)

    def from_scene(self, points: Array) -> Array:
        return np.asarray((points - self._offset) * self._sign)

    @cached_property
    def vessels(self) -> tuple[Array, Array, Array]:
        """Centreline pixels, each with its bin of orientation and of width."""
        lines = self.scene.lines
        places = self.from_scene(np.column_stack([lines.columns, lines.rows]))
        return places, orientation_bins(lines.orientation * self._sign[0]), width_bins(lines.width)

    def locate(self, points: Array) -> tuple[Array, Array]:
        """The index of each point's features, and whether the point lies in the field."""
        inside = self.scene.prepared.inside[::STEP, ::STEP]
        wanted = np.rint(self.to_scene(points) / STEP).astype(int)
        x, y = wanted[..., 0], wanted[..., 1]
        rows, columns = inside.shape
        framed = (x >= 0) & (x < columns) & (y >= 0) & (y < rows)
        x, y = x * framed, y * framed
        return y * columns + x, framed & inside[y, x]

    def features(self, indices: Array, chosen: Array) -> Array:
        """(indices, chosen)."""
        found = self.scene.features.reshape(len(MIRROR_SIGNS), -1)[chosen, indices[:, None]]
        return np.asarray(found * MIRROR_SIGNS[chosen] if self.mirrored else found)

    @cached_property
    def _sign(self) -> Array:
        return np.array([-1 if self.mirrored else 1, 1])

    @cached_property
    def _offset(self) -> Array:
        rows = len(self.scene.probability)
        return np.array([(FIELD_WIDTH - 1) * self.mirrored, (rows - FIELD_WIDTH) / 2])
