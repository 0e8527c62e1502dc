import numpy as np

from fundus_detector.logistic import fit_weights
from fundus_detector.network.training.tuning import best_bias


def test_a_clue_never_counts_the_wrong_way():
    clues = np.random.default_rng(0).normal(size=(200, 2))
    rows = [[a, b, a > b] for a, b in clues]
    assert fit_weights(rows, [1, -1])[2] < -1
    _, kept, left_out = fit_weights(rows, [1, 1])
    assert (kept > 1, left_out) == (True, 0)


def test_overlap_is_not_bought_with_one_cameras_diameter():
    trials = {
        0: {"many": [(0.97, 0.00)] * 90, "few": [(0.90, 0.05)] * 10},
        1: {"many": [(0.95, 0.01)] * 90, "few": [(0.91, 0.04)] * 10},
    }
    assert best_bias(trials) == 1
    trials[2] = {"many": [(0.93, 0.02)] * 90, "few": [(0.92, 0.029)] * 10}
    trials[3] = {"many": [(0.91, 0.025)] * 90, "few": [(0.93, 0.02)] * 10}
    assert best_bias(trials) == 2


def test_without_outlines_there_is_no_bias():
    assert best_bias({0: {}, 1: {}}) == 0
