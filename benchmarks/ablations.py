"""The 2007 paper's comparisons, on 50 photographs that the shape model did not learn from.

python -m benchmarks.ablations LABELS.csv MODEL_LABELS.csv...
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np

from fundus_detector.chances import judged
from fundus_detector.field import find_field
from fundus_detector.labels import read_labels
from fundus_detector.landmarks import RIGHT_WITHIN
from fundus_detector.method import SHIPPED_MODELS
from fundus_detector.shape.fit import Plan, fit_both_ways
from fundus_detector.shape.model import load_model
from fundus_detector.shape.scene import FIELD_WIDTH, measure
from fundusd.batch.evaluation import read_labelled
from fundusd.processes.pool import spread

PLANS = {
    "The whole method": Plan(),
    "Global terms only": Plan(weights=(1, 1, 0)),
    "Local term only": Plan(weights=(0, 0, 1)),
    "No last Powell step": Plan(last_powell=False),
    "Powell in place of annealing": Plan(anneal=False),
}


def trials(label):
    model, rgb = load_model(SHIPPED_MODELS)[1], read_labelled(label.image)
    scene = measure(rgb, find_field(rgb), model.vessels)
    truth = scene.prepared.to_source.inverse.points(np.array([label.disc, label.fovea]))
    found = (fit_both_ways(model, scene, plan)[0].shape[:2] for plan in PLANS.values())
    return [
        [*judged(one, truth, RIGHT_WITHIN * FIELD_WIDTH), *np.hypot(*(one - truth).T)]
        for one in found
    ]


if __name__ == "__main__":
    table, *made = map(Path, sys.argv[1:])
    aside = [one for one in read_labels(table, made) if one.for_tuning and one.disc and one.fovea]
    chosen = [aside[index] for index in np.random.default_rng(0).permutation(len(aside))[:50]]
    print(dict(Counter(label.source for label in chosen)))
    figures = np.array([answer for _, answer in spread(trials, chosen, None)])
    print("| System | Disc right | Fovea right | Side right | Median error of disc, fovea |")
    for name, rows in zip(PLANS, figures.transpose(1, 0, 2), strict=True):
        counts, errors = rows[:, :3].sum(axis=0), np.median(rows[:, 3:], axis=0)
        print("| {} | {:.0f} | {:.0f} | {:.0f} | {:.1f}, {:.1f} |".format(name, *counts, *errors))
