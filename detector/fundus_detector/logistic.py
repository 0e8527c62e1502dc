"""Fitting the logistic model that turns a method's clues into a confidence."""

from collections.abc import Sequence

import numpy as np


def fit_weights(
    rows: Sequence[Sequence[float]], signs: Sequence[float] | int = 0, freedom: float = 1
) -> list[float]:
    """Fit an intercept and a weight for each clue.

    A row is the clues, then whether the answer was right. `signs` says whether more of each clue
    speaks for an answer or against it. A clue that hardly varies can get the wrong sign by chance,
    and is then left out. More `freedom` allows larger weights.
    """
    # Imported late, since only training needs it.
    from sklearn.linear_model import LogisticRegression

    table = np.array(rows, float)
    clues, right, fit = table[:, :-1], table[:, -1], LogisticRegression(C=freedom)
    while (wrong := fit.fit(clues, right).coef_[0] * signs < 0).any():
        clues[:, wrong] = 0
    return [round(float(weight), 4) for weight in (*fit.intercept_, *fit.coef_[0])]
