"""k nearest neighbours by matrix products.

In the ten or more dimensions used here this beats a tree, and scikit-learn's own brute force.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from fundus_detector.arrays import Array

_CODE = 63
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
        means = [mean_of_nearest(block, self.values, self.k) for block in self._distances(used)]
        return np.concatenate(means) if means else np.zeros(0, np.float32)

    def median_chosen(self, used: Array) -> Array:
        """The median in place of the mean, to a 63rd of the largest value. None may be negative."""
        codes, unit = self._codes
        medians = []
        for block in self._distances(used):
            # Each value rides in its distance's lowest bits, which spares a search for indices.
            bits = block.view(np.int32)
            bits &= ~_CODE
            bits |= codes
            block.partition(self.k - 1)
            medians.append(np.sort(bits[:, : self.k] & _CODE)[:, self.k // 2])
        return np.asarray(np.concatenate(medians) * unit)

    @cached_property
    def _codes(self) -> tuple[Array, float]:
        unit = float(self.values.max()) / _CODE or 1
        return np.rint(self.values / unit).astype(np.int32), unit

    @cached_property
    def _stored(self) -> Array:
        """A query's own length adds the same to all its distances, so it is left out."""
        return np.vstack([-2 * self.samples.T, (self.samples**2).sum(axis=1)]).astype(
            np.float32, order="C"
        )

    def _distances(self, used: Array) -> Iterator[Array]:
        """Blocks of (queries, samples)."""
        queries = np.ones((len(used), len(self.chosen) + 1), np.float32)
        queries[:, :-1] = (used - self.mean) / self.deviation
        step = max(16, _CELLS // len(self.samples))
        return (queries[at : at + step] @ self._stored for at in range(0, len(queries), step))

    def arrays(self, prefix: str) -> dict[str, Array]:
        return {f"{prefix}_{f.name}": np.asarray(getattr(self, f.name)) for f in fields(self)}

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
