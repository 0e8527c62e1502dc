"""Random views of labelled photographs, with the answers that each network should give."""

import math

import cv2
import numpy as np

from fundus_detector.arrays import Array, Pixels
from fundus_detector.field import fill
from fundus_detector.landmarks import circle
from fundus_detector.network.training.decoys import draw_failure, draw_other_subject
from fundus_detector.network.training.disease import add_lesions, hide_disc
from fundus_detector.network.training.examples import UNKNOWN, Example
from fundus_detector.network.training.lighting import (
    Random,
    dim_rim,
    recolour,
    relight,
    shade,
    stray_light,
)
from fundus_detector.network.training.periphery import add_lids, widen
from fundus_detector.network.views import (
    CLOSE_UP,
    DISC_WINDOW,
    MACULA,
    MACULA_WINDOW,
    OVERVIEW,
    SKETCH,
    SQUARE,
    standardise,
)

Sample = dict[str, Array | float]
"""One input with its answers, in its own pixels. NaN is an answer that is not known."""


def overview_sample(example: Example, random: Random) -> Sample:
    """The photograph as another camera, aimed elsewhere, might have taken it."""
    centre, zoom = _aim(example, random)
    zoom *= OVERVIEW / SQUARE
    matrix, mirrored = placement(centre, zoom, OVERVIEW, random, tilt=9, upside_down=0.15)
    rgb, inside = _photographed(example, matrix, OVERVIEW, random)
    disc, fovea = points = moved(np.array([example.disc, example.fovea]), matrix)
    diameter = example.likely_diameter * zoom
    shown = disc_in, _ = _in_view(example, points, inside, diameter)
    return {
        "input": standardise(_spoilt(rgb, points, diameter, random, recoloured=0.08), inside),
        "points": np.where(shown[:, None] == 0, np.nan, points),
        "facts": np.array([*shown, abs(example.is_right_eye - mirrored), 1.0]),
        "reach": (fovea - disc) / OVERVIEW if disc_in == 1 else UNKNOWN,
        "diameter": example.diameter * zoom / OVERVIEW if disc_in == 1 else np.nan,
    }


def sketch_sample(example: Example, random: Random) -> Sample:
    """The photograph at any turn, as a camera of 20° to 200° might have taken it."""
    wide = random.random() < 0.35 and np.isfinite(example.disc - example.fovea).all()
    centre, zoom = (_aim_wide if wide else _aim)(example, random)
    zoom *= SKETCH / SQUARE
    tilt = 10 if random.random() < 0.4 else 360
    matrix, _ = placement(centre, zoom, SKETCH, random, tilt=tilt, upside_down=0.15)
    if wide:
        rgb, inside = widen(example, matrix, SKETCH, random), aperture(SKETCH, random, trim=0.27)
        rgb = add_lids(rgb, random) if random.random() < 0.4 else rgb
    else:
        rgb, inside = _photographed(example, matrix, SKETCH, random)
    disc, fovea = points = moved(np.array([example.disc, example.fovea]), matrix)
    diameter, span = example.likely_diameter * zoom, math.dist(disc, fovea)
    shown = _in_view(example, points, inside, diameter)
    rgb = _spoilt(rgb, points, diameter, random, recoloured=0.45 if wide else 0.1)
    return {
        "input": standardise(rgb, inside),
        "points": np.where(shown[:, None] == 0, np.nan, points),
        "facts": np.array([*shown, 1.0, 1.0]),
        "direction": (fovea - disc) / span if 1 in shown else UNKNOWN,
        "span": span / SKETCH,
    }


def decoy_sample(random: Random) -> Sample:
    """For the locator: a picture without a retina."""
    return _decoy(
        draw_other_subject(random) if random.random() < 0.7 else draw_failure(random), random
    ) | {
        "facts": np.array([0, 0, np.nan, 0]),
        "reach": UNKNOWN,
        "diameter": np.nan,
    }


def sketch_decoy_sample(random: Random) -> Sample:
    """For the scout, which also learns to tell a failed attempt from another subject."""
    failure = random.random() < 0.3
    drawn = draw_failure(random) if failure else draw_other_subject(random)
    return _decoy(cv2.resize(drawn, (SKETCH, SKETCH)), random) | {
        "facts": np.array([0, 0, failure, 0]),
        "direction": UNKNOWN,
        "span": np.nan,
    }


def _decoy(rgb: Pixels, random: Random) -> Sample:
    size = len(rgb)
    inside = (
        aperture(size, random) if random.random() < 0.4 else np.full((size,) * 2, 255, np.uint8)
    )
    if random.random() < 0.5:
        margin = random.integers(size // 25, size // 4)
        rows = inside if random.random() < 0.7 else inside.T
        rows[:margin] = rows[-margin:] = 0
    picture = standardise(relight(rgb, random, harm=0), inside)
    return {"input": picture, "points": np.array([UNKNOWN, UNKNOWN])}


def _photographed(
    example: Example, matrix: Array, size: int, random: Random
) -> tuple[Pixels, Array]:
    """The example through a matrix and some camera's aperture, and the mask of its field."""
    doubled = cv2.warpAffine(example.square, 2 * matrix + [0, 0, 0.5], (2 * size, 2 * size))
    inside = fill(moved(example.field.border, matrix), size, size) & aperture(size, random)
    return cv2.resize(doubled, (size, size), interpolation=cv2.INTER_AREA), inside


def _spoilt(
    rgb: Pixels, points: Array, diameter: float, random: Random, *, recoloured: float
) -> Pixels:
    """With some disease and bad light. `recoloured` is the share in another camera's colours."""
    disc, fovea = points
    # Drawn disease is sized for a 45° field, and would bury the whole pole of a wide one.
    if diameter > 0.08 * len(rgb):
        if random.random() < 0.22 and np.isfinite(disc).all():
            rgb = hide_disc(rgb, disc, diameter, random)
        for point, share in ((fovea, 0.2), (disc, 0.1)):
            if random.random() < share and np.isfinite(point).all():
                rgb = add_lesions(rgb, point, random)
        if random.random() < 0.12 and np.isfinite(fovea).all():
            rgb = shade(rgb, fovea, random)
    if random.random() < recoloured:
        rgb = recolour(rgb, random)
    elif random.random() < 0.18:
        rgb = stray_light(rgb, random)
    return relight(rgb, random, harm=0.08)


def close_up_sample(example: Example, random: Random) -> Sample:
    """A view round the disc, as far off as the first network's answer may be."""
    side = DISC_WINDOW * example.likely_diameter * np.exp(random.normal(0, 0.13))
    centre = example.disc + random.normal(0, 0.045 * side, 2)
    matrix, _ = placement(centre, CLOSE_UP / side, CLOSE_UP, random, tilt=15, upside_down=0.25)
    size = CLOSE_UP, CLOSE_UP
    inside = fill(moved(example.field.border, matrix), *size)
    rgb, disc = cv2.warpAffine(example.square, matrix, size), moved(example.disc, matrix)
    diameter = example.likely_diameter * CLOSE_UP / side
    mask: Array = np.full(size, np.nan, np.float32)
    if example.disc_mask is not None:
        mask = cv2.warpAffine(example.disc_mask, matrix, size).astype(np.float32) / 255
    if example.field.depth(tuple(example.disc)) < 0.55 * example.likely_diameter:
        # Its labellers may have stopped at the field's edge, so what lies beyond is not known.
        mask[inside == 0], disc = np.nan, UNKNOWN
    elif random.random() < 0.35:
        inside &= _cut_through(disc, diameter, random)
        if random.random() < 0.6:
            rgb = dim_rim(rgb, inside, random)
    if random.random() < 0.16 and np.isfinite(disc).all():
        rgb = hide_disc(rgb, disc, diameter, random)
    if random.random() < 0.06:
        rgb = recolour(rgb, random)
    rgb = relight(rgb, random, harm=0.02)
    return {"input": standardise(rgb, inside), "disc": disc, "mask": mask}


def _cut_through(disc: Array, diameter: float, random: Random) -> Array:
    """The mask of a field whose edge, round or straight, runs through the disc or beside it."""
    radius = diameter * (random.uniform(2, 4.5) if random.random() < 0.75 else 30)
    angle, depth = random.uniform(0, 2 * np.pi), random.uniform(-0.12, 0.7) * diameter
    centre = disc + (radius - depth) * np.array([np.cos(angle), np.sin(angle)])
    return fill(np.array(circle(tuple(centre), radius, 360)), CLOSE_UP, CLOSE_UP)


def macula_sample(example: Example, random: Random) -> Sample:
    """The same round the fovea. Where that does not show, the network learns to leave it be."""
    side = MACULA_WINDOW * math.dist(example.disc, example.fovea) * np.exp(random.normal(0, 0.1))
    centre = example.fovea + random.normal(0, 0.045 * side, 2)
    matrix, _ = placement(centre, MACULA / side, MACULA, random, tilt=10, upside_down=0.15)
    size, fovea = (MACULA, MACULA), moved(example.fovea, matrix)
    rgb = cv2.warpAffine(example.square, matrix, size)
    if random.random() < 0.09:
        rgb = add_lesions(rgb, fovea, random)
    if random.random() < 0.08:
        rgb = shade(rgb, fovea + random.normal(0, 0.15 * MACULA, 2), random)
    if random.random() < 0.6:
        rgb = relight(rgb, random, harm=0.03)
    inside = fill(moved(example.field.border, matrix), *size)
    return {"input": standardise(rgb, inside), "points": fovea[None]}


def _aim(example: Example, random: Random) -> tuple[Array, float]:
    """Where the other camera points, and how much more it magnifies."""
    middle = np.full(2, (SQUARE - 1) / 2)
    chance = random.random()
    if chance < 0.06:
        # A narrow field anywhere, on the nasal side too, often shows neither landmark nor side.
        return middle + random.uniform(-150, 150, 2), random.uniform(1.6, 2.6)
    if chance < 0.5:
        zoom = np.exp(random.normal(0, 0.05))
        return middle + random.normal(0, 12, 2), zoom
    if chance < 0.6:
        return middle + random.normal(0, 25, 2), random.uniform(0.7, 1)
    zoom = random.uniform(1.05, 1.9 if random.random() < 0.8 else 2.4)
    if chance < 0.76 and np.isfinite(example.disc).all():
        # From the disc's middle to well on its nasal side, where the fovea must be estimated.
        nasal = np.nan_to_num(example.disc - example.fovea) * random.uniform(0, 0.4)
        return example.disc + nasal + random.normal(0, 25, 2), zoom
    if 0.76 <= chance < 0.82 and np.isfinite(example.disc).all():
        # The field's edge runs through the disc.
        inward = (middle - example.disc) / np.linalg.norm(middle - example.disc)
        inward = inward + random.normal(0, 0.4, 2)
        reach = SQUARE / 2 / zoom - random.uniform(-0.1, 0.5) * example.likely_diameter
        return example.disc + reach * inward / np.linalg.norm(inward), zoom
    if chance > 0.92 and np.isfinite(step := example.fovea - example.disc).all():
        return example.fovea + step * random.uniform(0, 0.4), 1.1 + 0.4 * (zoom - 1)
    slack = SQUARE / 2 * (1.15 - 1 / zoom)
    return middle + random.uniform(-1, 1, 2) * [slack, 0.7 * slack], zoom


def _aim_wide(example: Example, random: Random) -> tuple[Array, float]:
    """The same for a wide-field camera, which is sometimes aimed at the periphery."""
    span = np.exp(random.uniform(np.log(0.08), np.log(0.32)))
    zoom = min(span * SQUARE / example.likely_span, 1)
    astray = 0.06 if random.random() < 0.6 else 0.3
    return example.fovea + random.normal(0, astray * SQUARE / zoom, 2), zoom


def placement(
    centre: Array, zoom: float, size: int, random: Random, *, tilt: float, upside_down: float
) -> tuple[Array, bool]:
    """The (2, 3) matrix from the square to a view, and whether it swaps left and right."""
    mirrored = bool(random.random() < 0.5)
    stretch = np.exp(random.normal(0, 0.03))
    flips = [
        -stretch if mirrored else stretch,
        (-1 if random.random() < upside_down else 1) / stretch,
    ]
    linear = np.diag(flips) @ cv2.getRotationMatrix2D((0, 0), random.normal(0, tilt), zoom)[:, :2]
    return np.column_stack([linear, (size - 1) / 2 - linear @ centre]), mirrored


def moved(points: Array, matrix: Array) -> Array:
    """Points through a (2, 3) matrix."""
    return np.asarray(points @ matrix[:, :2].T + matrix[:, 2])


def aperture(size: int, random: Random, trim: float = 0.17) -> Array:
    """The mask of some camera's field: round, as wide as the frame, or cut by up to `trim`."""
    half = size // 2
    radius = half * (random.uniform(1, 1.45) if random.random() < 0.25 else 1)
    inside = cv2.circle(np.zeros((size, size), np.uint8), (half, half), int(radius), 255, -1)
    if random.random() < 0.25:
        margin = random.integers(4, int(trim * size))
        inside[:margin] = inside[-margin:] = 0
    elif random.random() < 0.12:
        margin = random.integers(4, int(0.23 * size))
        inside[:, :margin] = inside[:, -margin:] = 0
    return inside


def _in_view(example: Example, points: Array, inside: Array, diameter: float) -> Array:
    """For disc and fovea: 1, 0, or NaN for one that is unknown or lies just beyond the field."""
    depth = cv2.distanceTransform(np.pad(inside, 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
    depth = depth - cv2.distanceTransform(cv2.bitwise_not(inside), cv2.DIST_L2, 3)
    nearest = np.clip(np.rint(np.nan_to_num(points)), 0, len(inside) - 1).astype(int)
    within = depth[nearest[:, 1], nearest[:, 0]] - np.linalg.norm(points - nearest, axis=1)
    # A disc is out of view only when no part of it shows.
    shown = np.select([within > 0, within < [-diameter / 2, -4]], [1.0, 0.0], np.nan)
    if example.disc_mask is not None and not math.isfinite(example.diameter):
        shown[0] = 0
    return shown
