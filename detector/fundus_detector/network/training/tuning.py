"""Fitting the confidences and the last few constants, on photographs that no network has seen."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations, product
from statistics import fmean, median

import numpy as np

from fundus_detector.arrays import Array, Pixels
from fundus_detector.evaluation.measures import jaccard, size_error
from fundus_detector.evaluation.spoiling import STEPS, cut_away, cut_disc, spoil, turn
from fundus_detector.landmarks import RIGHT_WITHIN, Fault
from fundus_detector.logistic import fit_weights
from fundus_detector.method import Findings
from fundus_detector.network.evidence import Evidence, gather_evidence
from fundus_detector.network.method import Clues, Network, Tuning, stretched
from fundus_detector.network.training.disease import add_lesions, hide_disc
from fundus_detector.network.training.examples import Example
from fundus_detector.network.training.lighting import Random, shade

_SIGNS = Clues(disc=[1, 1, -1, 1], fovea=[1, 1], estimate=[1, -1])
"""Whether more of each clue speaks for an answer or against it."""
_FAULTS = Fault.TOO_DARK, Fault.TOO_BRIGHT, Fault.OUT_OF_FOCUS
_DIAMETER_WITHIN = 0.03
_FEWEST = 10
"""With fewer photographs to fit a number on, it stays as it was."""

Fits = dict[str, list[tuple[float, float]]]
"""For each source, each outline's overlap with its label and the error of its diameter."""


def tune(network: Network, aside: list[Example], other_cameras: list[Example]) -> Tuning:
    """Fit a model's numbers afresh, and leave them in `network.tuning` too.

    `aside` is the tuning part of `train`. `other_cameras` teaches no confidence.
    """
    seen = {one: gather_evidence(network.networks, one.square) for one in aside + other_cameras}
    outlined = {one: seen[one] for one in seen if math.isfinite(one.diameter)}
    if len(outlined) >= _FEWEST:
        biases = (step / 5 for step in range(-2, 11))
        bias = best_bias({bias: _fits(network, outlined, bias) for bias in biases})
        network.tuning = replace(network.tuning, outline_bias=bias)
    both = [one for one in seen if np.isfinite(one.fovea - one.disc).all()]
    if len(both) >= _FEWEST:
        network.tuning = replace(network.tuning, stretch=_stretch(network, both))
    # Other cameras' foveas, and a model's, are too roughly labelled to say which is nearer.
    exact = {one: seen[one] for one in aside if one in both and not one.label.model_labelled}
    if len(exact) >= _FEWEST:
        network.tuning = replace(network.tuning, pull=_pull(network, exact))
    if len(aside) >= _FEWEST:
        network.tuning = replace(network.tuning, weights=_confidence_weights(network, aside))
    return network.tuning


def _find(network: Network, evidence: Evidence) -> Findings:
    found, _ = network.find(evidence.framing, evidence.survey)
    return found.transformed(evidence.framing.view.to_source)


def _fits(network: Network, examples: dict[Example, Evidence], bias: float) -> Fits:
    network.tuning = replace(network.tuning, outline_bias=bias)
    found: Fits = {}
    for example, evidence in examples.items():
        disc = _find(network, evidence).disc
        assert disc and example.disc_mask is not None
        mask = example.disc_mask > 127
        found.setdefault(example.label.source, []).append(
            (jaccard(disc, mask), size_error(disc, mask))
        )
    return found


def best_bias(trials: dict[float, Fits]) -> float:
    """The best overlap among those that get every source's diameter right, or come closest.

    Labellers differ on where a disc ends, so each source counts the same. The overlap alone
    hardly changes with the bias, since one source gains what another loses. A source with too
    few outlines has no say, unless none has more.
    """

    def rank(bias: float) -> tuple[float, float]:
        every = trials[bias].values()
        sources = [fits for fits in every if len(fits) >= _FEWEST] or every
        errors = [median(error for _, error in fits) for fits in sources]
        overlap = sum(fmean(overlap for overlap, _ in fits) for fits in sources)
        return max([_DIAMETER_WITHIN, *errors]), -overlap

    return min(trials, key=rank)


def _stretch(network: Network, examples: list[Example]) -> float:
    """The one that gets most right, on cuts that leave the fovea just outside or well outside."""
    right = dict.fromkeys((step / 20 for step in range(6)), 0)
    for example, gap in product(examples, (0.04, 0.12)):
        fovea, disc = tuple(example.fovea), tuple(example.disc)
        if (cut := cut_away(example.square, example.field, fovea, disc, gap)) is not None:
            evidence = gather_evidence(network.networks, cut)
            back = evidence.framing.view.to_source
            for stretch in right:
                guess = back.points(back.inverse(disc) + stretched(evidence.survey.reach, stretch))
                right[stretch] += math.dist(guess, fovea) <= RIGHT_WITHIN * example.field.width
    return max(right, key=right.__getitem__)


def _pull(network: Network, examples: dict[Example, Evidence]) -> float:
    """The one with the least mean error."""

    def error(pull: float) -> float:
        network.tuning = replace(network.tuning, pull=pull)
        answers = ((_find(network, evidence).fovea, one) for one, evidence in examples.items())
        return sum(math.dist(fovea.point, one.fovea) for fovea, one in answers if fovea)

    return min((step / 5 for step in range(6)), key=error)


def _confidence_weights(network: Network, examples: list[Example]) -> Clues:
    rows: dict[str, list[list[float]]] = {"disc": [], "fovea": [], "estimate": []}
    random = np.random.default_rng(0)
    for example in examples:
        for rgb, truths in _trials(example, random):
            evidence = gather_evidence(network.networks, rgb)
            if evidence.exposure.is_blank or not evidence.framing.suits_locator:
                continue
            view, (found, clues) = (
                evidence.framing.view,
                network.find(evidence.framing, evidence.survey),
            )
            assert found.disc and found.fovea
            answers = {"disc": found.disc, "fovea": found.fovea}
            for (name, answer), truth in zip(
                answers.items(), view.to_source.inverse.points(truths), strict=True
            ):
                if np.isnan(truth).any():
                    continue
                right = math.dist(answer.point, truth) <= RIGHT_WITHIN * view.field.width
                if name == "fovea" and not answer.in_view:
                    rows["estimate"].append([*clues.estimate[1:], right])
                    right = False
                # With a landmark cut away, the best spot in view shows what a wrong one is like.
                rows[name].append([*getattr(clues, name)[1:], right])
    weights = network.tuning.weights
    for name, table in rows.items():
        if 5 <= sum(row[-1] for row in table) <= len(table) - 5:
            weights = replace(weights, **{name: fit_weights(table, getattr(_SIGNS, name))})
    return weights


def _trials(example: Example, random: Random) -> Iterator[tuple[Pixels, Array]]:
    """Pictures with their true disc and fovea.

    Good photographs are nearly all right, so spoilt ones must show where confidence ends.
    """
    points = np.array([example.disc, example.fovea])
    for rgb in _spoilt(example, random):
        yield rgb, points
    for degrees in random.uniform(20, 340, 2):
        turned, to_square = turn(example.square, degrees)
        yield turned, to_square.inverse.points(points)


def _spoilt(example: Example, random: Random) -> Iterator[Pixels]:
    square, field, diameter = example.square, example.field, example.likely_diameter
    yield square
    for fault in _FAULTS:
        for step in range(2, STEPS):
            yield spoil(square, field, fault, step)
    # Disease blurs a disc's edge too, but leaves enough to tell where it is.
    if np.isfinite(example.disc).all():
        yield cut_disc(square, field, tuple(example.disc), diameter)
        for _ in range(3):
            yield (hidden := hide_disc(square, example.disc, diameter, random))
        yield add_lesions(hidden, example.disc, random)
    if np.isfinite(example.fovea - example.disc).all():
        for _ in range(4):
            yield shade(square, example.fovea, random)
        for away, kept in permutations([tuple(example.disc), tuple(example.fovea)]):
            if (cut := cut_away(square, field, away, kept)) is not None:
                yield cut
