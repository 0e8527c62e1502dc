"""Fitting the confidences and the last few constants, on photographs that no network has seen."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations, product
from statistics import fmean, median

import numpy as np
from sklearn.linear_model import LogisticRegression

from fundus_detector.arrays import Pixels
from fundus_detector.evaluation.measures import jaccard, size_error
from fundus_detector.evaluation.spoiling import STEPS, cut_away, spoil
from fundus_detector.exposure import measure_exposure
from fundus_detector.field import find_field
from fundus_detector.landmarks import RIGHT_WITHIN, Fault
from fundus_detector.method import Findings
from fundus_detector.network.method import Clues, Network, Tuning, stretched
from fundus_detector.network.training.examples import Example
from fundus_detector.network.training.lighting import Random, add_lesions, shade, swell
from fundus_detector.network.views import cut_square

UNTUNED = Tuning(Clues([0, 1, 0, 0], [0, 1], [0, 0, 0]), disc_drop=0, outline_bias=0)
"""Each confidence is the heat map's own."""
_SIGNS = Clues(disc=[1, 1, -1], fovea=[1], estimate=[1, -1])
"""Whether more of each clue speaks for an answer or against it."""
_FAULTS = Fault.TOO_DARK, Fault.TOO_BRIGHT, Fault.OUT_OF_FOCUS
_DIAMETER_WITHIN = 0.03

Fits = dict[str, list[tuple[float, float]]]
"""For each source, each outline's overlap with its label and the error of its diameter."""


def tune(
    network: Network, aside: list[Example], other_cameras: list[Example], disc_drop: float
) -> Tuning:
    """`aside` is the tuning part of `train`. `other_cameras` teaches no confidence."""
    biases = (step / 5 for step in range(11))
    bias = best_bias({bias: _fits(network, aside + other_cameras, bias) for bias in biases})
    stretch, pull = _stretch(network, aside + other_cameras), _pull(network, aside)
    network.tuning = Tuning(UNTUNED.weights, disc_drop, bias, stretch, pull)
    return replace(network.tuning, weights=_confidence_weights(network, aside))


def _find(network: Network, example: Example) -> Findings:
    square, field = example.square, example.field
    return network.find(square, field, network.networks.survey(square, field))[0]


def _fits(network: Network, examples: list[Example], bias: float) -> Fits:
    network.tuning = replace(UNTUNED, outline_bias=bias)
    found: Fits = {}
    for example in examples:
        if math.isfinite(example.diameter) and (disc := _find(network, example).disc):
            assert example.disc_mask is not None
            mask = example.disc_mask > 127
            fit = jaccard(disc, mask), size_error(disc, mask)
            found.setdefault(example.label.source, []).append(fit)
    return found


def best_bias(trials: dict[float, Fits]) -> float:
    """The best overlap among those that get every source's diameter right, or come closest.

    Labellers differ on where a disc ends, so each source counts the same. The overlap alone
    hardly changes with the bias, since one source gains what another loses.
    """

    def rank(bias: float) -> tuple[float, float]:
        sources = trials[bias].values()
        errors = [median(error for _, error in fits) for fits in sources]
        overlap = sum(fmean(overlap for overlap, _ in fits) for fits in sources)
        return max([_DIAMETER_WITHIN, *errors]), -overlap

    return min(trials, key=rank)


def _stretch(network: Network, examples: list[Example]) -> float:
    """The one that gets most right, on cuts that leave the fovea just outside or well outside."""
    right = dict.fromkeys((step / 20 for step in range(6)), 0)
    both = (e for e in examples if np.isfinite(e.fovea - e.disc).all())
    for example, gap in product(both, (0.04, 0.12)):
        fovea, disc = tuple(example.fovea), tuple(example.disc)
        if (cut := cut_away(example.square, example.field, fovea, disc, gap)) is not None:
            square, field, back = cut_square(cut, find_field(cut))
            reach = network.networks.survey(square, field).reach
            for stretch in right:
                miss = math.dist(example.disc + stretched(reach, stretch) * back.scale, fovea)
                right[stretch] += miss <= RIGHT_WITHIN * example.field.width
    return max(right, key=right.__getitem__)


def _pull(network: Network, examples: list[Example]) -> float:
    """The one with the least mean error. Other cameras' foveas are too roughly labelled to help."""

    def error(pull: float) -> float:
        network.tuning = replace(UNTUNED, pull=pull)
        answers = ((_find(network, e).fovea, e) for e in examples if np.isfinite(e.fovea).all())
        return sum(math.dist(fovea.point, e.fovea) for fovea, e in answers if fovea)

    return min((step / 5 for step in range(6)), key=error)


def _confidence_weights(network: Network, examples: list[Example]) -> Clues:
    rows: dict[str, list[list[float]]] = {"disc": [], "fovea": [], "estimate": []}
    random = np.random.default_rng(0)
    for example in examples:
        for rgb in _trials(example, random):
            square, field, back = cut_square(rgb, find_field(rgb))
            if measure_exposure(square, field).is_blank:
                continue
            found, clues = network.find(square, field, network.networks.survey(square, field))
            assert found.disc and found.fovea
            for name, answer, truth in (
                ("disc", found.disc, example.disc),
                ("fovea", found.fovea, example.fovea),
            ):
                if np.isnan(truth).any():
                    continue
                spot = back.inverse((truth[0], truth[1]))
                right = math.dist(answer.point, spot) <= RIGHT_WITHIN * field.width
                if name == "fovea" and not answer.in_view:
                    rows["estimate"].append([*clues.estimate, right])
                # With a landmark cut away, the best spot in view shows what a wrong one is like.
                rows[name].append([*getattr(clues, name), right and answer.in_view])
    return Clues(
        **{
            name: fit_weights(rows[name], getattr(_SIGNS, name)) or getattr(UNTUNED.weights, name)
            for name in rows
        }
    )


def _trials(example: Example, random: Random) -> Iterator[Pixels]:
    """Good photographs are nearly all right, so spoilt ones must show where confidence ends."""
    yield example.square
    for fault in _FAULTS:
        for step in range(2, STEPS):
            yield spoil(example.square, example.field, fault, step)
    # Disease blurs a disc's edge too, but leaves enough to tell where it is.
    if np.isfinite(example.disc).all():
        for _ in range(2):
            swollen = swell(example.square, example.disc, example.likely_diameter, random)
            yield swollen
            yield add_lesions(swollen, example.disc, random)
    if np.isfinite(example.fovea - example.disc).all():
        for _ in range(4):
            yield shade(example.square, example.fovea, random)
        for away, kept in permutations([tuple(example.disc), tuple(example.fovea)]):
            if (cut := cut_away(example.square, example.field, away, kept)) is not None:
                yield cut


def fit_weights(rows: list[list[float]], signs: list[float]) -> list[float] | None:
    """Each row is a 1, the other clues, and whether the answer was right. None if too few differ.

    A clue that hardly varies can get the wrong sign by chance, and is then left out.
    """
    right = [bool(row[-1]) for row in rows]
    if min(right.count(True), right.count(False)) < 5:
        return None
    clues = np.array(rows)[:, 1:-1]
    while (wrong := (fit := LogisticRegression().fit(clues, right)).coef_[0] * signs < 0).any():
        clues[:, wrong] = 0
    return [round(float(weight), 4) for weight in (*fit.intercept_, *fit.coef_[0])]
