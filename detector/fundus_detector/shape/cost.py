"""How badly a shape fits a photograph: two global terms and a local one (section III-B)."""

import numpy as np

from fundus_detector.arrays import Array
from fundus_detector.shape.atlas import cells
from fundus_detector.shape.model import Model
from fundus_detector.shape.scene import View
from fundus_detector.shape.warp import warp

_PIXELS = 1000
"""Neighbours on a centreline say the same, so about this many stand for them all."""
SAY = np.array([2, 4, *[1] * 14])
"""Of each point. The disc has five to speak for it, and the fovea only its own."""


class Cost:
    def __init__(self, model: Model, view: View) -> None:
        self.model, self.view = model, view
        places, orientations, widths = view.vessels
        kept = np.random.default_rng(0).permutation(len(places))[:_PIXELS]
        self._places, self._orientations, self._widths = (
            places[kept],
            orientations[kept],
            widths[kept],
        )
        self._known = np.full((len(model.regressors), view.scene.features[0].size), -1, np.float32)

    def __call__(self, shapes: Array, weights: tuple[float, float, float] = (1, 1, 1)) -> Array:
        """For each of (n, 16, 2) shapes."""
        terms = zip(weights, self.terms(shapes), self.model.ranges, strict=True)
        return np.asarray(sum(weight * normalised(term, scale) for weight, term, scale in terms))

    def terms(self, shapes: Array) -> Array:
        """(3, n): of orientation, of width and of distance, each in its own range."""
        model = self.model
        found = cells(warp(self._places, shapes, model.distribution.mean))
        return np.array(
            [
                model.orientations.cost(found, self._orientations),
                model.widths.cost(found, self._widths),
                local_term(self.distances(shapes)),
            ]
        )

    def distances(self, shapes: Array) -> Array:
        """(n, 16): how far each point seems to be from its place. No pixel is asked twice."""
        indices, inside = self.view.locate(shapes)
        each = np.arange(shapes.shape[1])
        new = inside & (self._known[each, indices] < 0)
        for point in np.flatnonzero(new.any(axis=0)):
            asked, regressor = (
                np.unique(indices[new[:, point], point]),
                self.model.regressors[point],
            )
            features = self.view.features(asked, regressor.chosen)
            self._known[point, asked] = regressor.median_chosen(features)
        return np.where(inside, self._known[each, indices], self.model.unseen)


def local_term(distances: Array) -> Array:
    return np.asarray(distances @ SAY / SAY.sum())


def normalised(values: Array, quantiles: Array) -> Array:
    """The cumulative histogram, carried on in a line past both ends so that it is nowhere flat."""
    within = np.interp(values, quantiles, np.linspace(0, 1, len(quantiles)))
    return np.asarray(within + (values - values.clip(*quantiles[[0, -1]])) / np.ptp(quantiles))
