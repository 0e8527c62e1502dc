"""Timing rivals in turn, so that a noisy machine slows them alike."""

import time
from statistics import median


def race(rivals, rounds):
    """Seconds for each call of each rival, after one call that is not counted."""
    times = {name: [] for name in rivals}
    for number in range(rounds + 1):
        for name, call in rivals.items():
            start = time.perf_counter()
            call(number)
            times[name].append(time.perf_counter() - start)
    return {name: taken[1:] for name, taken in times.items()}


def report(title, times):
    """Medians with their range, and each as a multiple of the first."""
    print(title)
    base = median(next(iter(times.values())))
    for name, taken in times.items():
        low, middle, high = (1000 * value for value in (min(taken), median(taken), max(taken)))
        print(
            f"  {name:28}{middle:9.1f} ms  ({low:.1f} to {high:.1f})  x{middle / 1000 / base:.2f}",
            flush=True,
        )
