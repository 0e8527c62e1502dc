"""Minimising the cost in three steps (section III-C), as a left eye and as a right one."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.optimize import minimize

from fundus_detector.arch import ANGLES, half_axes, polar
from fundus_detector.arrays import Array
from fundus_detector.shape.cost import Cost
from fundus_detector.shape.distribution import DISC, FOVEA, HALVES, outline
from fundus_detector.shape.model import Model
from fundus_detector.shape.scene import Scene, View
from fundus_detector.shape.veins import find_veins

Objective = Callable[[Array], Array]
"""The cost of each row of weights."""

_POSE_MODES = 4
_LIMIT = 3.5
"""Of each mode's weight, in standard deviations."""
_CHAINS, _STEPS = 66, 50
_POWELL_CALLS = 600
_PRIOR = 0.003
_FOVEA_STEPS = np.arange(-75, 76, 5)
_FOVEA_SPREAD = 20


@dataclass(frozen=True)
class Plan:
    """The paper's system 1. Its comparisons change one of these."""

    weights: tuple[float, float, float] = (1, 1, 1)
    anneal: bool = True
    last_powell: bool = True


@dataclass(frozen=True, eq=False)
class Fit:
    cost: Cost
    stages: list[Array]
    """The shape after each step, in the model's frame."""
    value: float

    @property
    def shape(self) -> Array:
        """In the scene's pixels."""
        return self.cost.view.to_scene(self.stages[-1])


def fit_both_ways(model: Model, scene: Scene, plan: Plan = Plan()) -> list[Fit]:
    """The better fit first."""
    fits = (fit(Cost(model, View(scene, mirrored)), plan) for mirrored in (False, True))
    return sorted(fits, key=lambda one: one.value)


def fit(cost: Cost, plan: Plan) -> Fit:
    distribution = cost.model.distribution

    def objective(weights: Array) -> Array:
        oddness = _PRIOR * (weights**2).sum(axis=1)
        return np.asarray(cost(distribution.shapes(weights), plan.weights) + oddness)

    rough = distribution.shapes(
        anneal(objective) if plan.anneal else powell(objective, np.zeros(_POSE_MODES))
    )
    snapped = onto_veins(cost.view, onto_fovea(cost, rough))
    weights = distribution.weights(snapped).clip(-_LIMIT, _LIMIT)
    if plan.last_powell:
        weights = powell(objective, weights)
    return Fit(
        cost, [rough, snapped, distribution.shapes(weights)], float(objective(weights[None])[0])
    )


def anneal(objective: Objective) -> Array:
    """Many chains cool side by side, and those that lag start again from those that lead."""
    random = np.random.default_rng(0)
    starts = random.normal(0, 1.3, (12 * _CHAINS, _POSE_MODES)).clip(-_LIMIT, _LIMIT)
    values = objective(starts)
    kept = values.argsort()[:_CHAINS]
    weights, values = starts[kept], values[kept]
    best, least = weights[0].copy(), values[0]
    for step, heat in enumerate(np.geomspace(1, 0.1, _STEPS)):
        sizes = heat * random.uniform(0.1, 0.6, (_CHAINS, 1)) * [0.5, 1, 2, 2]
        tried = (weights + random.normal(0, sizes)).clip(-_LIMIT, _LIMIT)
        found = objective(tried)
        taken = found - values < 0.1 * heat * random.exponential(size=_CHAINS)
        weights[taken], values[taken] = tried[taken], found[taken]
        if values.min() < least:
            best, least = weights[values.argmin()].copy(), values.min()
        if step % 10 == 9:
            order = values.argsort()
            lagging, leading = order[-_CHAINS // 3 :], order[: _CHAINS // 3]
            weights[lagging], values[lagging] = weights[leading], values[leading]
    return np.asarray(best)


def powell(objective: Objective, start: Array) -> Array:
    """The cost is rough at the scale of a pixel, so the best point seen counts, not the last."""
    seen: list[tuple[float, Array]] = []

    def value(weights: Array) -> float:
        seen.append((float(objective(weights[None])[0]), weights.copy()))
        return seen[-1][0]

    options = {
        "maxfev": _POWELL_CALLS,
        "xtol": 0.005,
        "ftol": 1e-3,
        "direc": 0.2 * np.eye(len(start)),
    }
    minimize(value, start, method="Powell", options=options)
    return min(seen, key=lambda pair: pair[0])[1]


def onto_fovea(cost: Cost, shape: Array) -> Array:
    """Move the fovea to the likeliest spot nearby. Four modes tie it too closely to the arch."""
    offsets = np.stack(np.meshgrid(_FOVEA_STEPS, _FOVEA_STEPS), axis=-1)
    spots, regressor = (shape[FOVEA] + offsets).reshape(-1, 2), cost.model.regressors[FOVEA]
    indices, inside = cost.view.locate(spots)
    # The mean of the neighbours, unlike their median, still slopes where the fovea is faint.
    distances = regressor.predict_chosen(cost.view.features(indices, regressor.chosen))
    distances = np.where(inside, distances, cost.model.unseen[FOVEA]).reshape(offsets.shape[:2])
    scores = gaussian_filter(distances, 3) + ((offsets / _FOVEA_SPREAD) ** 2).sum(axis=2)
    moved = shape.copy()
    moved[FOVEA] = spots[scores.argmin()]
    return moved


def onto_veins(view: View, shape: Array) -> Array:
    """Slide each vein point that is in the field along its ray from the fovea, onto the path."""
    disc, fovea = shape[DISC], shape[FOVEA]
    paths = view.from_scene(find_veins(view.scene.veins, *view.to_scene(shape[:2])))
    moved, radius = shape.copy(), np.hypot(*(outline(shape) - disc).T).mean()
    for path, points, upper in zip(paths, HALVES, (True, False), strict=True):
        angles, _ = polar(path, fovea, half_axes(disc, fovea, upper=upper))
        crossings = np.abs(angles - ANGLES[:, None]).argmin(axis=1)
        leaving = (np.hypot(*(path - disc).T) >= radius)[1:].argmax() + 1
        moved[points] = path[[leaving, *crossings]]
    return np.where((view.locate(shape)[1] & view.locate(moved)[1])[:, None], moved, shape)
