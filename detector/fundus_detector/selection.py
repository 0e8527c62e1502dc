"""Choosing features and k for a nearest-neighbour model, by its error on held-out samples."""

from collections.abc import Callable
from functools import cache

import numpy as np
from sklearn.neighbors import NearestNeighbors

from fundus_detector.arrays import Array
from fundus_detector.neighbours import Neighbours

Subset = tuple[int, ...]


def floating_selection(
    count: int, error: Callable[[Subset], float], fewest: int, most: int
) -> Subset:
    """Sequential floating forward selection (Pudil et al. 1994), in the order of choosing.

    After each addition, features are taken out again for as long as that beats the best set of
    the smaller size. The best set of `fewest` to `most` features is returned.
    """
    known = cache(error)

    def cost(subset: Subset) -> float:
        return known(tuple(sorted(subset)))

    best: dict[int, Subset] = {}
    chosen: Subset = ()
    while len(chosen) < min(most, count):
        chosen = min(((*chosen, new) for new in range(count) if new not in chosen), key=cost)
        chosen = best[len(chosen)] = min(best.get(len(chosen), chosen), chosen, key=cost)
        while len(chosen) > 2:
            fewer = min((tuple(f for f in chosen if f != out) for out in chosen), key=cost)
            if cost(fewer) >= cost(best[len(fewer)]):
                break
            chosen = best[len(fewer)] = fewer
    return min((subset for size, subset in best.items() if size >= fewest), key=cost)


def choose_k(stored: tuple[Array, Array], held_out: tuple[Array, Array], largest: int = 199) -> int:
    """The odd k with the least squared error, on all features. Each part is (features, values)."""
    model = Neighbours.fit(*stored, np.arange(stored[0].shape[1]), largest)
    search = NearestNeighbors(n_neighbors=model.k, algorithm="brute").fit(model.samples)
    nearest = search.kneighbors((held_out[0] - model.mean) / model.deviation, return_distance=False)
    predictions = model.values[nearest].cumsum(axis=1) / np.arange(1, model.k + 1)
    errors = ((predictions - held_out[1][:, None]) ** 2).mean(axis=0)
    return int(errors[::2].argmin()) * 2 + 1
