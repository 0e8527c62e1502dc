"""Whether the network declines when it should, on labelled photographs that are then spoilt.

python -m benchmarks.declining LABELS.csv SPLIT [MODEL]
"""

import math
import sys
from collections import Counter
from functools import partial
from pathlib import Path

from fundusd.processes.pool import spread

_WIDTH = 500


def trials(model, label):
    import numpy as np

    from fundus_detector import detect
    from fundus_detector.evaluation.measures import compare, lit_width
    from fundus_detector.evaluation.spoiling import STEPS, cut_away, narrowed, spoil
    from fundus_detector.field import find_field
    from fundus_detector.landmarks import RIGHT_WITHIN, Fault
    from fundus_detector.network.training.disease import swell
    from fundus_detector.network.training.lighting import shade
    from fundusd.images.photograph import read_photograph

    photograph, tally = read_photograph(label.image, _WIDTH), Counter()
    rgb, back = photograph.pixels, photograph.to_source
    field, width = find_field(rgb), lit_width(rgb)
    plain, mirror = detect(rgb, model=model), detect(rgb[:, ::-1], model=model)
    pairs = (plain.disc, mirror.disc), (plain.fovea, mirror.fovea)
    near = (
        a is b or (a and b and math.dist(a.point, (rgb.shape[1] - 1 - b.x, b.y)) <= 0.005 * width)
        for a, b in pairs
    )
    sides = [found.side and found.side.value for found in (plain, mirror)]
    tally.update(
        {
            "mirrored": 1,
            "mirrored: same landmarks": all(near),
            "mirrored: other side": sides in (["L", "R"], ["R", "L"]),
        }
    )

    for fault in (Fault.TOO_DARK, Fault.TOO_BRIGHT, Fault.OUT_OF_FOCUS):
        for step in range(1, STEPS + 1):
            found = detect(spoil(rgb, field, fault, step), model=model)
            outcome = compare(label, found.transformed(back), width * back.scale, None)
            misses = [miss for miss in (outcome.disc, outcome.fovea) if miss and miss.answered]
            if found.status != "ok":
                verdict = "declined, " + (
                    "matching reason" if found.fault is fault else f"as {found.fault}"
                )
            elif any(miss.confidently_wrong for miss in misses):
                verdict = "confidently wrong"
            else:
                verdict = "right" if all(miss.right for miss in misses) else "near but not right"
            tally.update(["spoilt", f"spoilt: {verdict}", f"{fault}: {verdict}"])

    disc, fovea = map(back.inverse, (label.disc, label.fovea))

    def is_right(answer, truth):
        return bool(answer and math.dist(answer.point, truth) < RIGHT_WITHIN * width)

    def judged(answer, truth):
        return "right" if is_right(answer, truth) else "not right" if answer else "declined"

    for name, away, kept in (("disc", disc, fovea), ("fovea", fovea, disc)):
        if (cut := cut_away(rgb, field, away, kept)) is not None:
            found = detect(cut, model=model)
            claim, other = (
                (found.disc, found.fovea) if name == "disc" else (found.fovea, found.disc)
            )
            tally[f"{name} cut away"] += 1
            tally[f"{name} cut away: claimed in view"] += bool(claim and claim.in_view)
            tally[f"{name} cut away: the other found"] += is_right(other, kept)
            if claim and not claim.in_view:
                tally[f"{name} cut away: estimated"] += 1
                tally[f"{name} cut away: estimate right"] += is_right(claim, away)

    random = np.random.default_rng(list(label.image.name.encode()))
    found = detect(swell(rgb, np.array(disc), 0.15 * width, random), model=model).disc
    tally[f"swollen: {judged(found, disc)}"] += 1
    for centre in field.centre + random.uniform(-0.3, 0.3, (8, 2)) * width:
        if min(math.dist(centre, point) for point in (disc, fovea)) > 0.2 * width:
            side = detect(narrowed(rgb, centre, 0.2 * width), model=model).side
            right = side and (side.value == "R") == (disc[0] > fovea[0])
            tally[
                f"neither landmark: side {'right' if right else 'wrong' if side else 'not given'}"
            ] += 1
    for _ in range(4):
        found = detect(shade(rgb, np.array(fovea), random), model=model).fovea
        tally[f"shadow: {judged(found, fovea)}"] += 1
    return tally


def count(trials):
    """Print the sum of the tallies of the photographs that the command line names."""
    from fundus_detector.labels import read_labels

    table, split, *model = sys.argv[1:]
    labels = [
        one for one in read_labels(Path(table)) if one.part == split and one.disc and one.fovea
    ]
    total = Counter()
    for _, tally in spread(partial(trials, Path(*model) if model else None), labels, None):
        total.update(tally)
    for name, number in sorted(total.items()):
        print(f"{number:6}  {name}")


if __name__ == "__main__":
    count(trials)
