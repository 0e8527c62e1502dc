"""The classical methods by their own confidence alone, without the network's veto.

python -m benchmarks.ungated LABELS.csv SPLIT
"""

from collections import Counter
from functools import cache

from benchmarks.declining import count


@cache
def classical(name):
    from importlib import import_module

    from fundus_detector.method import SHIPPED_MODELS

    return import_module(f"fundus_detector.{name}.method").load(SHIPPED_MODELS)


def trials(_, label):
    from fundus_detector import Landmarks
    from fundus_detector.evaluation.measures import compare, lit_width
    from fundus_detector.field import find_field
    from fundus_detector.verdict import LEAST_CONFIDENCE
    from fundusd.batch.evaluation import read_reduced

    (rgb, back), tally = read_reduced(label.image), Counter()
    for name in ("regression", "shape"):
        found = classical(name).find(rgb, find_field(rgb)).transformed(back)
        disc, fovea = (
            point if point.confidence >= LEAST_CONFIDENCE else None
            for point in (found.disc, found.fovea)
        )
        answer = Landmarks("ok", name, "", disc=disc, fovea=fovea)
        outcome = compare(label, answer, lit_width(rgb) * back.scale, None)
        misses, row = (outcome.disc, outcome.fovea), f"{name} on {label.source}"
        tally[row] += 1
        tally[f"{row}: disc right"] += outcome.disc.right
        tally[f"{row}: fovea right"] += outcome.fovea.right
        tally[f"{row}: confidently wrong"] += any(miss.confidently_wrong for miss in misses)
    return tally


if __name__ == "__main__":
    count(trials)
