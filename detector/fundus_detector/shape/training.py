"""Training the shape model, from photographs with all 16 points."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from fundus_detector.arrays import Array, Point
from fundus_detector.chances import Judgement, fit_chances, judged
from fundus_detector.field import find_field
from fundus_detector.labels import POINT_COLUMNS, Label, LabelsError, Reader, at_most
from fundus_detector.landmarks import RIGHT_WITHIN
from fundus_detector.method import SHIPPED_MODELS
from fundus_detector.neighbours import Neighbours
from fundus_detector.selection import Subset, floating_selection
from fundus_detector.shape import confidence
from fundus_detector.shape.atlas import Atlas
from fundus_detector.shape.cost import Cost, local_term
from fundus_detector.shape.distribution import DISC, FOVEA, MODES, Distribution
from fundus_detector.shape.features import NAMES
from fundus_detector.shape.fit import fit_both_ways
from fundus_detector.shape.model import Model, load_model
from fundus_detector.shape.polish import polished
from fundus_detector.shape.scene import COLOURS, FIELD_WIDTH, Scene, View, measure
from fundus_detector.shape.warp import warp
from fundus_detector.vessels.probability import VesselClassifier
from fundus_detector.vessels.training import train_vessels

Say = Callable[[str], None]
Random = np.random.Generator

_PHOTOGRAPHS = 500
_RADII = 40, 50, *[20] * 4, *[12] * 10
"""Within which each point's distance is learnt."""
_STORED = 14_000, 14_000, *[5000] * 4, *[2500] * 10
_FEATURES = 10, 10, *[7] * 4, *[5] * 10
_FAR_SHARE = 0.25
_K = 11


def train_shape(labels: list[Label], read: Reader, output: Path, say: Say) -> None:
    random, learning = np.random.default_rng(0), [one for one in labels if one.for_learning]
    chosen = at_most(
        _PHOTOGRAPHS, [one for one in learning if len(one.points) == len(POINT_COLUMNS)], random
    )
    aside = [one for one in labels if one.for_tuning and (one.side or _landmarks(one))]
    if len(chosen) <= 2 * MODES or not aside:
        raise LabelsError(
            f"Training needs more than {2 * MODES} photographs with p1 to p16, and one set aside "
            f"for tuning: there are {len(chosen)} and {len(aside)}. See `fundusd label --arch`."
        )
    vessels = (
        train_vessels(learning, read, say, FIELD_WIDTH, COLOURS)
        or load_model(SHIPPED_MODELS)[1].vessels
    )
    shapes, centrelines, samples = [], [], []
    for number, label in enumerate(chosen):
        view, shape = load_example(label, read, vessels)
        shapes.append(shape)
        centrelines.append(view.vessels)
        samples.append(
            [sample(view, shape, point, len(chosen), random) for point in range(len(shape))]
        )
        if number % 100 == 0:
            say(f"sampled {number} of {len(chosen)} photographs")
    distribution = Distribution.fit(np.array(shapes))
    kept = (distribution.modes**2).sum() / np.var(shapes, axis=0, ddof=1).sum()
    say(f"{MODES} modes hold {kept:.2%} of the variation")
    regressors = [
        fit_regressor(list(parts), point, random, say)
        for point, parts in enumerate(zip(*samples, strict=True))
    ]
    atlases = fit_atlases(shapes, centrelines, distribution)
    model = Model(vessels, distribution, *atlases, regressors, *np.zeros((3, 1)))
    model = with_ranges(model, (load_example(one, read, vessels) for one in chosen[:120]))
    say("calibrating the confidence")
    trials = (_trial(model, label, read) for label in at_most(250, aside, random))
    replace(model, weights=fit_chances(trials, confidence.FAILURE, confidence.SUCCESS)).save(output)


def _scene(label: Label, read: Reader, vessels: VesselClassifier) -> Scene:
    rgb = read(label.image)
    return measure(rgb, find_field(rgb), vessels)


def load_example(label: Label, read: Reader, vessels: VesselClassifier) -> tuple[View, Array]:
    """As a left eye."""
    scene = _scene(label, read, vessels)
    points = scene.prepared.to_source.inverse.points(np.array(label.points))
    view = View(scene, mirrored=bool(points[FOVEA, 0] < points[DISC, 0]))
    return view, view.from_scene(points)


def sample(view: View, shape: Array, point: int, photographs: int, random: Random) -> Array:
    """Rows of all features and the distance, which is capped at the point's radius."""
    count, radius = 2 * _STORED[point] // photographs + 8, _RADII[point]
    reaches = np.where(
        random.random(count) < _FAR_SHARE,
        random.uniform(radius, 200, count),
        random.uniform(0, radius, count),
    )
    angles = random.uniform(0, 2 * np.pi, count)
    indices, inside = view.locate(shape[point] + (reaches * [np.cos(angles), np.sin(angles)]).T)
    features = view.features(indices, np.arange(len(NAMES)))
    return np.column_stack([features, np.minimum(reaches, radius)]).astype(np.float32)[inside]


def fit_regressor(by_photograph: list[Array], point: int, random: Random, say: Say) -> Neighbours:
    """Features are chosen on three quarters of the photographs, by the error on the others."""
    quarter = len(by_photograph) // 4
    stored, held_out, everything = (
        random.permutation(np.vstack(part))[:count]
        for part, count in (
            (by_photograph[quarter:], _STORED[point] // 2),
            (by_photograph[:quarter], max(1200, _STORED[point] // 5)),
            (by_photograph, _STORED[point]),
        )
    )

    def error(subset: Subset) -> float:
        model = Neighbours.fit(stored, stored[:, -1], np.array(subset), _K)
        return float(np.abs(model.median_chosen(held_out[:, subset]) - held_out[:, -1]).mean())

    chosen = floating_selection(len(NAMES), error, _FEATURES[point] - 1, _FEATURES[point])
    names = ", ".join(NAMES[index] for index in chosen)
    say(f"p{point + 1}: mean error {error(chosen):.2f} px, with {names}")
    return Neighbours.fit(everything, everything[:, -1], np.array(chosen), _K)


def fit_atlases(
    shapes: list[Array], centrelines: list[tuple[Array, Array, Array]], distribution: Distribution
) -> tuple[Atlas, Atlas]:
    places, orientations, widths = zip(*centrelines, strict=True)
    pairs = zip(places, shapes, strict=True)
    warped = np.vstack([warp(pixels, shape[None], distribution.mean)[0] for pixels, shape in pairs])
    return Atlas.fit(warped, np.concatenate(orientations)), Atlas.fit(
        warped, np.concatenate(widths)
    )


def with_ranges(model: Model, examples: Iterable[tuple[View, Array]]) -> Model:
    """Each term's range runs over the labelled shape and the mean shape of every photograph."""
    model = replace(model, unseen=np.full(len(POINT_COLUMNS), np.nan))
    measured, distances = [], []
    for view, shape in examples:
        cost, pair = Cost(model, view), np.array([shape, model.distribution.mean])
        measured.append(cost.terms(pair)[:2])
        distances.append(cost.distances(pair))
    # Halfway between a good and a bad place, so that leaving the field neither pays nor hurts.
    unseen = np.nanmean(distances, axis=(0, 1))
    # But the method is asked only where a disc shows, and a fovea is more often faint than absent.
    unseen[DISC], unseen[FOVEA] = _RADII[DISC], 0.7 * _RADII[FOVEA]
    local = local_term(np.where(np.isnan(distances), unseen, distances)).ravel()
    terms = np.vstack([np.hstack(measured), local])
    return replace(
        model, unseen=unseen, ranges=np.quantile(terms, np.linspace(0.02, 0.98, 5), axis=1).T
    )


def _trial(model: Model, label: Label, read: Reader) -> tuple[Array, Judgement]:
    scene = _scene(label, read, model.vessels)
    if not len(scene.lines.rows):
        return np.zeros((3, 3)), (None, None, None)
    rough, other = fit_both_ways(model, scene)
    best = polished(rough)
    clues = confidence.clues(best, other)
    if not (given := _landmarks(label)):
        return clues, (None, None, best.cost.view.mirrored == (label.side == "R"))
    truth = scene.prepared.to_source.inverse.points(np.array(given))
    return clues, judged(best.shape[:2], truth, RIGHT_WITHIN * FIELD_WIDTH)


def _landmarks(label: Label) -> tuple[Point, ...]:
    return (label.disc, label.fovea) if label.disc and label.fovea else label.points[:2]
