"""From a classical method's clues to the chance of being right."""

import math
from collections.abc import Iterable

import numpy as np
from scipy.special import expit

from fundus_detector.arrays import Array
from fundus_detector.logistic import fit_weights

Judgement = tuple[bool | None, bool | None, bool | None]
"""Whether disc, fovea and side are right. None teaches nothing."""


def chances(weights: Array, clues: Array) -> list[float]:
    """The chances of disc, fovea and side, from a row of clues each. The fovea needs the disc."""
    disc, fovea, side = expit(weights[:, 0] + (weights[:, 1:] * clues).sum(axis=1)).tolist()
    return [disc, disc * fovea, side]


def judged(found: Array, truth: Array, within: float) -> Judgement:
    """Judge an answer. Each array is the disc, then the fovea."""
    disc, fovea = (math.dist(one, other) <= within for one, other in zip(found, truth, strict=True))
    side = bool((found[1, 0] > found[0, 0]) == (truth[1, 0] > truth[0, 0]))
    return disc, fovea, side


def fit_chances(
    trials: Iterable[tuple[Array, Judgement]], failure: list[float], success: list[float]
) -> Array:
    """Fit the weights of `chances`, from the clues and judgements of photographs not yet seen.

    The clues of a plain `failure` and `success` keep a fit finite when all its trials agree.
    """
    rows = [[[*failure, 0], [*success, 1]] for _ in range(3)]
    for clues, (disc, fovea, side) in trials:
        right = disc, fovea if disc else None, side
        for table, evidence, is_right in zip(rows, clues, right, strict=True):
            if is_right is not None:
                table.append([*evidence, is_right])
    return np.array([fit_weights(table, freedom=10) for table in rows])
