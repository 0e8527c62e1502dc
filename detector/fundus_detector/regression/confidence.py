"""From the predicted distances to the chance of being right."""

import math
from collections.abc import Iterable

import cv2
import numpy as np

from fundus_detector.arrays import Array
from fundus_detector.chances import Judgement, fit_chances, judged
from fundus_detector.landmarks import RIGHT_WITHIN
from fundus_detector.regression.scene import FIELD_WIDTH, Scene
from fundus_detector.regression.search import Search
from fundus_detector.regression.templates import RADIUS

_RIVALS_BEYOND = 50


def clues(scene: Scene, found: Search) -> Array:
    """(3, 3). For disc, fovea and side: how near the winner is said to be, its lead over any
    other spot, and the vessels round it, which bright atrophy lacks."""
    areas = [sweep.nearness for sweep in found.foveas.values()]
    left, right = (math.log(area.max() + 0.1) for area in areas)
    disc = _of_spot(scene, found.coarse.nearness, found.disc.point)
    fovea = _of_spot(scene, np.maximum(*areas), found.fovea.point)
    return np.array([disc, fovea, [fovea[0], abs(left - right), fovea[2]]])


def _of_spot(scene: Scene, nearness: Array, point: tuple[int, int]) -> list[float]:
    best = float(nearness.max()) + 0.1
    rival = cv2.circle(nearness.copy(), point, _RIVALS_BEYOND, (0,), -1).max()
    vessels = cv2.getRectSubPix(scene.probability, (RADIUS, RADIUS), point).mean()
    return [math.log(best), 4 * (1 - rival / best), 10 * vessels]


def calibrate(trials: Iterable[tuple[Scene, Search, Array, Array]]) -> Array:
    """Each trial ends with the true disc and fovea."""

    def trial(scene: Scene, found: Search, *truth: Array) -> tuple[Array, Judgement]:
        points = np.array([found.disc.point, found.fovea.point])
        disc, fovea, side = judged(points, np.array(truth), RIGHT_WITHIN * FIELD_WIDTH)
        return clues(scene, found), (disc, fovea, side if disc else None)

    return fit_chances((trial(*one) for one in trials), [-2, 0, 1], [3, 4, 1])
