"""Whether the network follows a turned picture, and completes a disc that the edge cuts.

python -m benchmarks.cameras LABELS.csv SPLIT [MODEL]
"""

from collections import Counter

from benchmarks.declining import count


def trials(model, label):
    import numpy as np

    from fundus_detector.detector import load_detector
    from fundus_detector.evaluation.measures import compare, lit_width
    from fundus_detector.evaluation.spoiling import cut_disc, turn
    from fundus_detector.field import find_field
    from fundus_detector.transform import UPRIGHT, Transform
    from fundusd.batch.evaluation import read_reduced

    detect, (rgb, back), tally = (
        load_detector("network", model),
        read_reduced(label.image),
        Counter(),
    )
    side = "R" if label.disc[0] > label.fovea[0] else "L"

    def judge(name, picture, to_rgb, axes=UPRIGHT):
        found = detect(picture, axes).transformed(to_rgb.then(back))
        outcome = compare(label, found, lit_width(rgb) * back.scale, None)
        misses = outcome.disc, outcome.fovea
        tally[name] += 1
        tally[f"{name}: both right"] += all(miss.right for miss in misses)
        tally[f"{name}: confidently wrong"] += any(miss.confidently_wrong for miss in misses)
        tally[f"{name}: side given"] += bool(found.side)
        tally[f"{name}: side wrong"] += bool(found.side and found.side.value != side)

    for degrees in (-90, -60, -30, 15, 45, 75, 90):
        judge("turned by up to a quarter", *turn(rgb, degrees))
    half = Transform(1, rgb.shape[1] - 1, rgb.shape[0] - 1, ((-1, 0), (0, -1)))
    judge("turned by a half, with the header", np.rot90(rgb, 2).copy(), half, half.axes)

    if (whole := detect(rgb).disc) and whole.whole:
        cut = detect(cut_disc(rgb, find_field(rgb), whole.point, whole.diameter)).disc
        tally["a third of the disc cut"] += 1
        if cut:
            change = cut.diameter / whole.diameter - 1
            tally["a third of the disc cut: answered"] += 1
            tally["a third of the disc cut: said to be whole"] += cut.whole
            tally["a third of the disc cut: diameter over 3 % smaller"] += change < -0.03
            tally["a third of the disc cut: diameter over 3 % larger"] += change > 0.03
    return tally


if __name__ == "__main__":
    count(trials)
