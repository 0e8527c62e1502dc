"""What speaks for a fit."""

import numpy as np

from fundus_detector.arrays import Array
from fundus_detector.shape.distribution import DISC, FOVEA, RIM
from fundus_detector.shape.fit import Fit

FAILURE, SUCCESS = [4.0, 0, 3], [-1.0, 3, 0]


def clues(best: Fit, other: Fit) -> Array:
    """(3, 3). For disc, fovea and side: the cost, its lead over the other eye's, and how far
    the landmark's own points seem to be off once it is polished."""
    distances = best.cost.distances(best.stages[-1][None])[0] / 10
    disc, lead = (distances[DISC] + distances[RIM].mean()) / 2, other.value - best.value
    return np.array([[best.value, lead, off] for off in (disc, distances[FOVEA], distances[FOVEA])])
