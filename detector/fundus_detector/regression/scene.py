"""Everything that is measured on a photograph before the search."""

from dataclasses import dataclass

from fundus_detector.arrays import Array, Pixels
from fundus_detector.field import Field
from fundus_detector.regression.templates import Templates
from fundus_detector.vessels.centrelines import Centrelines, find_centrelines
from fundus_detector.vessels.prepare import Prepared, prepare
from fundus_detector.vessels.probability import VesselClassifier

FIELD_WIDTH = 630


@dataclass(frozen=True, eq=False)
class Scene:
    prepared: Prepared
    green: Array
    probability: Array
    lines: Centrelines

    def templates(self) -> Templates:
        return Templates(self.green, self.prepared.inside, self.lines)


def measure(rgb: Pixels, field: Field, vessels: VesselClassifier) -> Scene:
    prepared = prepare(rgb, field, FIELD_WIDTH)
    probability = vessels(prepared)
    return Scene(prepared, prepared.plane(1), probability, find_centrelines(probability))
