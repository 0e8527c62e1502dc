"""How often each kind of example is shown to each network."""

from collections import Counter
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from fundus_detector.arrays import Array
from fundus_detector.field import centred_on
from fundus_detector.labels import LabelsError
from fundus_detector.network.training.clarity import clarity_sample
from fundus_detector.network.training.examples import Example
from fundus_detector.network.training.fans import Retina, fan_sample
from fundus_detector.network.training.lighting import Random
from fundus_detector.network.training.samples import (
    Sample,
    close_up_sample,
    decoy_sample,
    macula_sample,
    overview_sample,
    sketch_decoy_sample,
    sketch_sample,
)
from fundus_detector.network.views import SQUARE

Shown = TypeVar("Shown", Example, Retina)
Lessons = Callable[[Random], Sample]
"""Draws one random sample."""


def locator_lessons(examples: list[Example]) -> Lessons:
    """Whole fields, of which those with people's labels count for more, and a few decoys."""

    def worth(example: Example) -> float:
        if example.label.model_labelled:
            return 0.7
        if example.label.disc or example.label.fovea:
            return 1.0
        # The teacher gave up on these, so they are the hard ones for the side.
        return 1.5

    pick = _picker(examples, worth, "photograph")

    def draw(random: Random) -> Sample:
        if random.random() < 0.06:
            return decoy_sample(random)
        return overview_sample(pick(random), random)

    return draw


def scout_lessons(examples: list[Example]) -> Lessons:
    """Every photograph in which the disc's place is known, and a few decoys."""
    placed = [e for e in examples if e.label.disc or e.disc_mask is not None]
    pick = _picker(placed, lambda _: 1, "disc")

    def draw(random: Random) -> Sample:
        if random.random() < 0.1:
            return sketch_decoy_sample(random)
        return sketch_sample(pick(random), random)

    return draw


def refiner_lessons(examples: list[Example]) -> Lessons:
    """Discs that people labelled. A model's would teach its own errors."""
    exact = [e for e in examples if e.label.disc_mask or not e.label.model_labelled]
    discs = [example for example in exact if _shows(example, example.disc)]
    outline = _picker([e for e in discs if e.disc_mask is not None], lambda _: 1, "disc mask")
    disc = _picker(discs, lambda _: 1, "disc")

    def draw(random: Random) -> Sample:
        pick = outline if random.random() < 0.77 else disc
        return close_up_sample(pick(random), random)

    return draw


def _shows_macula(example: Example) -> bool:
    """Whether the fovea is in view. The disc sets the close-up's scale, so it must be known too."""
    return _shows(example, example.fovea) and bool(np.isfinite(example.disc).all())


def pinpointer_lessons(examples: list[Example]) -> Lessons:
    """Foveas. People have labelled few, so a model's labels bring the other cameras."""

    def worth(example: Example) -> float:
        if not example.label.model_labelled:
            return 1.0
        field = centred_on(example.field, tuple(example.disc), tuple(example.fovea), SQUARE)
        return 0.6 if field == "macula" else 0.15

    pick = _picker([*filter(_shows_macula, examples)], worth, "fovea")
    return lambda random: macula_sample(pick(random), random)


def assessor_lessons(examples: list[Example]) -> Lessons:
    """Graded photographs, and the others to show that disease and cameras are no flaws."""
    graded = _picker([e for e in examples if e.label.grades], lambda _: 1, "quality grades")
    any_one = _picker(examples, lambda _: 1, "photograph")
    return lambda random: clarity_sample(
        (graded if random.random() < 0.65 else any_one)(random), random
    )


def tracer_lessons(
    retinas: list[Retina], shape: tuple[int, int], window: tuple[int, int]
) -> Lessons:
    """Arches. Labelled veins count for more, as a person's only word on which vessel is one."""

    def worth(retina: Retina) -> float:
        return 5 if retina.label.veins_mask else 1

    pick = _picker(retinas, worth, "arch or vessel mask")
    return lambda random: fan_sample(pick(random), random, shape, window)


def _shows(example: Example, point: Array) -> bool:
    return bool(np.isfinite(point).all()) and example.field.depth((point[0], point[1])) > 0


def _picker(
    examples: list[Shown], worth: Callable[[Shown], float], kind: str
) -> Callable[[Random], Shown]:
    """A source's share grows with the root of its size, so that no camera drowns the others."""
    if not examples:
        raise LabelsError(f"The train split has no {kind} to learn from.")
    sizes = Counter(example.label.source for example in examples)
    weights = np.array([worth(e) / np.sqrt(sizes[e.label.source]) for e in examples])
    bounds = np.cumsum(weights / weights.sum())[:-1]
    return lambda random: examples[np.searchsorted(bounds, random.random())]
