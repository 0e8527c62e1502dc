"""What the regression's shortcuts cost, on photographs that it did not learn from.

python -m benchmarks.shortcuts LABELS.csv MODEL_LABELS.csv
"""

import math
import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from fundus_detector.labels import read_labels
from fundus_detector.method import SHIPPED_MODELS
from fundus_detector.neighbours import Neighbours
from fundus_detector.regression import training
from fundus_detector.regression.model import load_model
from fundus_detector.regression.scene import FIELD_WIDTH
from fundus_detector.regression.search import search
from fundus_detector.vessels.bank import ORDERS, SIGMAS, derivative
from fundus_detector.vessels.training import labelled_vessels
from fundusd.batch.evaluation import read_labelled

labels = read_labels(Path(sys.argv[1]), map(Path, sys.argv[2:]))
learning, aside = (
    [one for one in labels if one.for_learning],
    [one for one in labels if one.for_tuning],
)
model, random = load_model(SHIPPED_MODELS)[1], np.random.default_rng(0)


def pixels(label, count):
    """The paper's 31 features, the shipped probability and the truth, at random pixels."""
    prepared, truth = labelled_vessels(label, read_labelled, FIELD_WIDTH)
    where, green = tuple(random.choice(np.argwhere(prepared.inside), count).T), prepared.plane(1)
    bank = [green, *(derivative(green, sigma, order) for sigma in SIGMAS for order in ORDERS)]
    return np.column_stack([plane[where] for plane in (*bank, model.vessels(prepared), truth)])


with_vessels = [one for one in learning if one.vessels_mask]
stored = np.vstack([pixels(one, 20_000 // len(with_vessels)) for one in with_vessels])
plain = Neighbours.fit(stored, stored[:, -1], np.arange(31), 51)
trials = [pixels(one, 15_000) for one in aside if one.vessels_mask]
areas = [
    [roc_auc_score(rows[:, -1], guess) for guess in (plain.predict(rows), rows[:, -2])]
    for rows in trials
]
print(
    "vessel AUC of {}: plain {:.3f}, shipped {:.3f}".format(len(trials), *np.mean(areas, axis=0)),
    flush=True,
)

samples = {"disc": [], "fovea": []}
for label in training.choose_photographs(learning, 500, random):
    example = training.load_example(
        label, read_labelled, model.vessels, mirrored=bool(random.integers(2))
    )
    templates, inside = example.scene.templates(), example.scene.prepared.inside
    for name, found in samples.items():
        found.append(
            training.sample(getattr(templates, name), inside, getattr(example, name), random)
        )
shipped = model.disc, model.fovea
whole = [
    Neighbours.fit(*training.draw(found, 10**9, random), one.chosen, one.k)
    for found, one in zip(samples.values(), shipped, strict=True)
]
judged = training.choose_photographs([one for one in aside if not one.model_labelled], 50, random)
examples = [
    training.load_example(one, read_labelled, model.vessels, mirrored=False) for one in judged
]
for disc, fovea in (shipped, whole):
    pairs = [(search(example.scene, disc, fovea, model.area), example) for example in examples]
    right = [
        sum(
            math.dist(getattr(found, name).point, getattr(truth, name)) <= 40
            for found, truth in pairs
        )
        for name in samples
    ]
    print(
        f"{len(disc.values):,} samples: disc and fovea right in {right} of {len(pairs)}", flush=True
    )
