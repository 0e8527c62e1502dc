"""Timing rivals in turn, so that a noisy machine slows them alike."""

import time
from statistics import median

HEADING = "| Work | fundusd | Beside | It takes | Ratio (range) |\n|---|--:|---|--:|---|"
most_rounds, trial = 1000, False
"""The command line sets these."""


def sized(count, in_a_trial):
    return in_a_trial if trial else count


def race(rounds, *rivals, warm_up=True):
    """For each rival, the seconds of each call. One that returns a float has timed itself."""
    times = [[] for _ in rivals]
    for number in range(min(rounds, most_rounds) + warm_up):
        for call, taken in zip(rivals, times, strict=True):
            start = time.perf_counter()
            own = call(number)
            taken.append(own if isinstance(own, float) else time.perf_counter() - start)
    return [taken[warm_up:] for taken in times]


def row(work, ours, beside, theirs, each=1):
    """Medians, for `each` photograph. Above 1, the ratio is in fundusd's favour."""
    ratios = [other / own for own, other in zip(ours, theirs, strict=True)]
    spread = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
    cells = work, _shown(median(ours) / each), beside, _shown(median(theirs) / each), spread
    print(f"| {' | '.join(cells)} |", flush=True)


def fact(work, figure):
    print(f"| {work} | {figure} | | | |", flush=True)


def _shown(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"
