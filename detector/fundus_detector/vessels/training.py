"""Training the vessel classifier."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from sklearn.cluster import KMeans

from fundus_detector.arrays import Array
from fundus_detector.field import find_field
from fundus_detector.labels import Label, LabelsError, Reader, read_mask
from fundus_detector.neighbours import Neighbours
from fundus_detector.selection import Subset, floating_selection
from fundus_detector.vessels.bank import PER_PLANE, Bank, feature_name
from fundus_detector.vessels.prepare import Prepared, prepare
from fundus_detector.vessels.probability import VesselClassifier, ridge_pixels, vessel_planes

_PIXELS_EACH = 3000
_FEATURES = 8
_STORED = 768
_K = 5


def labelled_vessels(label: Label, read: Reader, field_width: int) -> tuple[Prepared, Array]:
    assert label.vessels_mask
    rgb = read(label.image)
    prepared = prepare(rgb, find_field(rgb), field_width)
    marked = read_mask(label.vessels_mask, read).astype(np.float32)
    return prepared, prepared.to_source.resample(marked, *prepared.inside.shape[::-1]) > 0.4


def train_vessels(
    labels: list[Label],
    read: Reader,
    say: Callable[[str], None],
    field_width: int,
    channels: tuple[int, ...],
) -> VesselClassifier | None:
    """None if there is nothing to learn from."""
    if not (labels := [label for label in labels if label.vessels_mask]):
        say("No photograph has a vessels_mask, so the shipped vessel classifier is kept.")
        return None
    random, count = np.random.default_rng(0), PER_PLANE * len(channels)
    parts = []
    for label in labels:
        prepared, truth = labelled_vessels(label, read, field_width)
        bank = Bank(vessel_planes(prepared, channels))
        ridges = np.argwhere(ridge_pixels(bank, prepared.inside))
        where = tuple(random.choice(ridges, _PIXELS_EACH).T)
        parts.append(np.column_stack([bank.features(range(count), where), truth[where]]))
    if len(parts) < 2:
        raise LabelsError("Training on vessels needs at least two photographs with a vessels_mask.")
    stored, held_out = (random.permutation(np.vstack(parts[half::2]))[:6000] for half in (0, 1))

    def error(subset: Subset) -> float:
        model = Neighbours.fit(stored[:, :-1], stored[:, -1], np.array(subset), 21)
        return float(((model.predict(held_out) - held_out[:, -1]) ** 2).mean())

    chosen = np.array(floating_selection(count, error, 1, _FEATURES))
    names = (f"{'RGB'[channels[i // PER_PLANE]]} {feature_name(i)}" for i in chosen)
    say(f"vessel features: {', '.join(names)}")
    everything = np.vstack(parts)
    return VesselClassifier(
        _condensed(Neighbours.fit(everything, everything[:, -1], chosen, _K)), channels
    )


def _condensed(model: Neighbours) -> Neighbours:
    """Store the centres of clusters in place of their samples, each with its share of vessel."""
    clusters = KMeans(_STORED, init="random", n_init=1, max_iter=30, random_state=0).fit(
        model.samples
    )
    totals, sizes = (np.bincount(clusters.labels_, w, _STORED) for w in (model.values, None))
    shares = (totals / np.maximum(sizes, 1)).astype(np.float32)
    return replace(model, samples=clusters.cluster_centers_.astype(np.float32), values=shares)
