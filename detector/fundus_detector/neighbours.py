"""k nearest neighbours by matrix products.

In the ten or more dimensions used here this beats a tree, and scikit-learn's own brute force.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fundus_detector.arrays import Array

_CELLS = 200_000
"""Distances are worked out in blocks of this many, which stay in the processor's cache."""


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Predicts the mean value of the `k` nearest stored samples, in the chosen features."""

    chosen: Array
    """Indices of the features in use, the most useful first."""
    mean: Array
    deviation: Array
    samples: Array
    """(n, chosen), standardised."""
    values: Array
    k: int

    @classmethod
    def fit(cls, features: Array, values: Array, chosen: Array, k: int) -> "Neighbours":
        used = features[:, chosen].astype(np.float32)
        mean, deviation = used.mean(axis=0), np.maximum(used.std(axis=0), 1e-6)
        return cls(
            chosen,
            mean,
            deviation,
            (used - mean) / deviation,
            values.astype(np.float32),
            min(k, len(used)),
        )

    def predict(self, features: Array) -> Array:
        """`features` is (n, all features)."""
        return self.predict_chosen(features[:, self.chosen])

    def predict_chosen(self, used: Array) -> Array:
        queries = np.ones((len(used), len(self.chosen) + 1), np.float32)
        queries[:, :-1] = (used - self.mean) / self.deviation
        # A query's own length adds the same to all its distances, so it is left out.
        stored = np.vstack([-2 * self.samples.T, (self.samples**2).sum(axis=1)]).astype(np.float32)
        step = max(16, _CELLS // len(self.samples))
        blocks = (queries[start : start + step] for start in range(0, len(queries), step))
        means = [mean_of_nearest(block @ stored, self.values, self.k) for block in blocks]
        return np.concatenate(means) if means else np.zeros(0, np.float32)

    def arrays(self, prefix: str) -> dict[str, Array]:
        return {f"{prefix}_{name}": np.asarray(value) for name, value in vars(self).items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], prefix: str) -> "Neighbours":
        parts = (
            arrays[f"{prefix}_{name}"]
            for name in ("chosen", "mean", "deviation", "samples", "values")
        )
        chosen, mean, deviation, samples, values = parts
        return cls(chosen, mean, deviation, samples, values, int(arrays[f"{prefix}_k"]))


def mean_of_nearest(distances: Array, values: Array, k: int) -> Array:
    """For each row of (queries, samples) distances. Samples that tie with the k-th all count."""
    near = distances <= np.partition(distances, k - 1, axis=1)[:, k - 1 : k]
    rows, columns = np.divmod(np.flatnonzero(near), distances.shape[1])
    totals, counts = (np.bincount(rows, weights, len(near)) for weights in (values[columns], None))
    return np.asarray(totals / counts, np.float32)
