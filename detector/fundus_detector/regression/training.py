"""Training the two regressors (section 3.5)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fundus_detector.arrays import Array
from fundus_detector.field import find_field
from fundus_detector.labels import Label, LabelsError, Reader, at_most, read_mask
from fundus_detector.method import SHIPPED_MODELS
from fundus_detector.neighbours import Neighbours
from fundus_detector.regression.confidence import calibrate
from fundus_detector.regression.model import Model, load_model
from fundus_detector.regression.scene import FIELD_WIDTH, Scene, measure
from fundus_detector.regression.search import search, within
from fundus_detector.regression.templates import DISC_FEATURES, FOVEA_FEATURES, RADIUS
from fundus_detector.selection import Subset, choose_k, floating_selection
from fundus_detector.vessels.probability import GREEN, VesselClassifier
from fundus_detector.vessels.training import train_vessels

Say = Callable[[str], None]
Samples = tuple[Array, Array]
"""Features, and the distance to the landmark."""

_PHOTOGRAPHS = 500
_GRID, _RANDOM = 8, 500
_STORED = 20_000
_FOR_SELECTION = 12_000, 4000
_FEATURES = 12, 18
"""Fewest and most. Left to itself, a selection on so few samples stops too early."""


@dataclass(frozen=True, eq=False)
class Example:
    """Points are in the standard field."""

    scene: Scene
    disc: Array
    fovea: Array
    diameter: float | None


def train_regression(labels: list[Label], read: Reader, output: Path, say: Say) -> None:
    learning = [label for label in labels if label.for_learning]
    vessels = (
        train_vessels(learning, read, say, FIELD_WIDTH, GREEN)
        or load_model(SHIPPED_MODELS)[1].vessels
    )
    random = np.random.default_rng(0)
    chosen = choose_photographs(learning, _PHOTOGRAPHS, random)
    aside = choose_photographs([label for label in labels if label.for_tuning], 200, random)
    if len(chosen) < 4 or not aside:
        raise LabelsError(
            "Training needs more photographs with both a disc and a fovea: "
            f"there are {len(chosen)} to learn from, and {len(aside)} set aside for tuning."
        )
    near_disc, near_fovea, steps, diameters = [], [], [], list[float]()
    for number, label in enumerate(chosen):
        example = load_example(label, read, vessels, mirrored=bool(random.integers(2)))
        templates, inside = example.scene.templates(), example.scene.prepared.inside
        near_disc.append(sample(templates.disc, inside, example.disc, random))
        near_fovea.append(sample(templates.fovea, inside, example.fovea, random))
        steps.append(example.fovea - example.disc)
        diameters += filter(None, [example.diameter])
        if number % 100 == 0:
            say(f"sampled {number} of {len(chosen)} photographs")
    disc = fit_regressor(near_disc, DISC_FEATURES, random, lambda line: say(f"disc: {line}"))
    fovea = fit_regressor(near_fovea, FOVEA_FEATURES, random, lambda line: say(f"fovea: {line}"))
    area = search_area(np.array(steps))
    say(f"foveal search area, from the disc: {area.tolist()}")
    examples = (load_example(label, read, vessels, mirrored=False) for label in aside)
    weights = calibrate(
        (e.scene, search(e.scene, disc, fovea, area), e.disc, e.fovea) for e in examples
    )
    diameter = float(np.median(diameters or [2 * RADIUS]))
    Model(vessels, disc, fovea, area, diameter, weights).save(output)


def choose_photographs(labels: list[Label], count: int, random: np.random.Generator) -> list[Label]:
    return at_most(count, [label for label in labels if label.disc and label.fovea], random)


def load_example(
    label: Label, read: Reader, vessels: VesselClassifier, *, mirrored: bool
) -> Example:
    """Mirroring half of them keeps a set of mostly left eyes from favouring that side."""
    rgb, points = read(label.image), np.array([label.disc, label.fovea])
    if mirrored:
        rgb, points[:, 0] = np.ascontiguousarray(rgb[:, ::-1]), rgb.shape[1] - 1 - points[:, 0]
    scene = measure(rgb, find_field(rgb), vessels)
    inward = scene.prepared.to_source.inverse
    area = read_mask(label.disc_mask, read).sum() if label.disc_mask else 0
    disc, fovea = inward.points(points)
    return Example(scene, disc, fovea, 2 * math.sqrt(area / math.pi) * inward.scale or None)


def sample(
    features: Callable[[Array], Array], inside: Array, target: Array, random: np.random.Generator
) -> Samples:
    """A grid within the template's radius of the target, then random spots in the whole field."""
    offsets = np.mgrid[-RADIUS : RADIUS + 1 : _GRID, -RADIUS : RADIUS + 1 : _GRID].reshape(2, -1).T
    grid = np.rint(target + offsets[np.hypot(*offsets.T) <= RADIUS]).astype(int)
    anywhere = random.choice(np.argwhere(inside)[:, ::-1], _RANDOM)
    points = np.vstack([within(inside, grid), anywhere])
    return features(points), np.minimum(np.linalg.norm(points - target, axis=1), RADIUS)


def fit_regressor(
    by_photograph: list[Samples], names: tuple[str, ...], random: np.random.Generator, say: Say
) -> Neighbours:
    """k is chosen on all features, and then the features; each on photographs not stored."""
    halves = by_photograph[::2], by_photograph[1::2]
    k = choose_k(draw(halves[0], _STORED, random), draw(halves[1], 10_000, random))
    stored, held_out = (
        draw(half, count, random) for half, count in zip(halves, _FOR_SELECTION, strict=True)
    )

    def error(subset: Subset) -> float:
        predicted = Neighbours.fit(*stored, np.array(subset), k).predict(held_out[0])
        return float(np.sqrt(((predicted - held_out[1]) ** 2).mean()))

    chosen = floating_selection(len(names), error, *_FEATURES)
    say(f"k = {k}, RMS error {error(chosen):.2f} px, with: {', '.join(names[i] for i in chosen)}")
    return Neighbours.fit(*draw(by_photograph, _STORED, random), np.array(chosen), k)


def draw(by_photograph: list[Samples], count: int, random: np.random.Generator) -> Samples:
    features, distances = map(np.concatenate, zip(*by_photograph, strict=True))
    kept = random.permutation(len(distances))[:count]
    return features[kept], distances[kept]


def search_area(steps: Array) -> Array:
    """The box round all but the most extreme steps from disc to fovea, taken as left eyes."""
    as_left_eyes = np.column_stack([np.abs(steps[:, 0]), steps[:, 1]])
    return np.asarray(np.rint(np.percentile(as_left_eyes, [0.5, 99.5], axis=0)).ravel(), int)
