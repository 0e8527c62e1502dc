"""From the predicted distances to the chance of being right."""

import math
from collections.abc import Iterable

import cv2
import numpy as np
from scipy.special import expit

from fundus_detector.arrays import Array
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


def chances(weights: Array, evidence: Array) -> list[float]:
    """Of disc, fovea and side. The last two are right only if the disc is."""
    disc, fovea, side = expit(weights[:, 0] + (weights[:, 1:] * evidence).sum(axis=1)).tolist()
    return [disc, disc * fovea, disc * side]


def fit_weights(trials: Iterable[tuple[Scene, Search, Array, Array]]) -> Array:
    """Each trial ends with the true disc and fovea, of a photograph that no regressor has seen."""
    from sklearn.linear_model import LogisticRegression

    rows: list[list[list[float]]] = [[], [], []]
    for scene, found, disc, fovea in trials:
        misses = math.dist(found.disc.point, disc), math.dist(found.fovea.point, fovea)
        right = [miss <= RIGHT_WITHIN * FIELD_WIDTH for miss in misses]
        right.append((found.side == "L") == (fovea[0] > disc[0]))
        for kind, evidence in enumerate(clues(scene, found)[: 3 if right[0] else 1]):
            rows[kind].append([*evidence, right[kind]])
    # One plain failure and one plain success keep a fit finite when all its trials agree.
    tables = [np.array([[-2, 0, 1, 0], [3, 4, 1, 1], *kind]) for kind in rows]
    fits = [LogisticRegression(C=10).fit(table[:, :3], table[:, 3]) for table in tables]
    return np.array([[*fit.intercept_, *fit.coef_[0]] for fit in fits])
