"""Random views of labelled photographs, with the answers that each network should give."""

import math

import cv2
import numpy as np

from fundus_detector.arrays import Array
from fundus_detector.field import fill
from fundus_detector.network.training.decoys import draw_decoy
from fundus_detector.network.training.examples import UNKNOWN, Example
from fundus_detector.network.training.lighting import (
    Random,
    add_lesions,
    relight,
    shade,
    stray_light,
    swell,
)
from fundus_detector.network.views import (
    CLOSE_UP,
    DISC_WINDOW,
    MACULA,
    MACULA_WINDOW,
    OVERVIEW,
    SQUARE,
    halved,
    standardise,
)

Sample = dict[str, Array | float]
"""One input with its answers, in its own pixels. NaN is an answer that is not known."""


def overview_sample(example: Example, random: Random) -> Sample:
    """The photograph as another camera, aimed elsewhere, might have taken it."""
    centre, zoom = _aim(example, random)
    matrix, mirrored = _placement(centre, zoom, SQUARE, random, tilt=9, upside_down=0.15)
    matrix_half = matrix / 2 - [[0, 0, 0.25], [0, 0, 0.25]]
    inside: Array = fill(_moved(example.field.border, matrix_half), OVERVIEW, OVERVIEW)
    inside &= _aperture(random)
    disc, fovea = _moved(np.array([example.disc, example.fovea]), matrix_half)
    rgb = halved(cv2.warpAffine(example.square, matrix, (SQUARE, SQUARE)))
    diameter = example.likely_diameter * zoom / 2
    if random.random() < 0.12 and np.isfinite(disc).all():
        rgb = swell(rgb, disc, diameter, random)
    for point, share in ((fovea, 0.2), (disc, 0.1)):
        if random.random() < share and np.isfinite(point).all():
            rgb = add_lesions(rgb, point, random)
    if random.random() < 0.12 and np.isfinite(fovea).all():
        rgb = shade(rgb, fovea, random)
    if random.random() < 0.18:
        rgb = stray_light(rgb, random)
    rgb = relight(rgb, random, harm=0.1)
    depth = cv2.distanceTransform(np.pad(inside, 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
    outside = cv2.distanceTransform(cv2.bitwise_not(inside), cv2.DIST_L2, 3)
    # A disc is out of view only when no part of it shows.
    disc_in = _in_view(disc, depth - outside, diameter / 2)
    fovea_in = _in_view(fovea, depth - outside, 4)
    if example.disc_mask is not None and not example.disc_mask.any():
        disc_in = 0.0
    return {
        "input": standardise(rgb, inside),
        "points": np.array(
            [UNKNOWN if disc_in == 0 else disc, UNKNOWN if fovea_in == 0 else fovea]
        ),
        "facts": np.array([disc_in, fovea_in, abs(example.is_right_eye - mirrored), 1.0]),
        "reach": (fovea - disc) / OVERVIEW if disc_in == 1 else UNKNOWN,
        "diameter": example.diameter * zoom / SQUARE if disc_in == 1 else np.nan,
    }


def decoy_sample(random: Random) -> Sample:
    inside = _aperture(random) if random.random() < 0.5 else np.full((OVERVIEW,) * 2, 255, np.uint8)
    if random.random() < 0.4:
        margin = random.integers(10, 60)
        inside[:margin] = inside[-margin:] = 0
    return {
        "input": standardise(relight(draw_decoy(random), random, harm=0), inside),
        "points": np.array([UNKNOWN, UNKNOWN]),
        "facts": np.array([0, 0, np.nan, 0]),
        "reach": UNKNOWN,
        "diameter": np.nan,
    }


def close_up_sample(example: Example, random: Random) -> Sample:
    """A view round the disc, as far off as the first network's answer may be."""
    side = DISC_WINDOW * example.likely_diameter * np.exp(random.normal(0, 0.13))
    centre = example.disc + random.normal(0, 0.045 * side, 2)
    matrix, _ = _placement(centre, CLOSE_UP / side, CLOSE_UP, random, tilt=15, upside_down=0.25)
    size = CLOSE_UP, CLOSE_UP
    inside = fill(_moved(example.field.border, matrix), *size)
    rgb = relight(cv2.warpAffine(example.square, matrix, size), random, harm=0.02)
    mask: Array = np.full(size, np.nan, np.float32)
    if example.disc_mask is not None:
        mask = cv2.warpAffine(example.disc_mask, matrix, size).astype(np.float32) / 255
    return {"input": standardise(rgb, inside), "disc": _moved(example.disc, matrix), "mask": mask}


def macula_sample(example: Example, random: Random) -> Sample:
    """The same round the fovea. Where that does not show, the network learns to leave it be."""
    side = MACULA_WINDOW * math.dist(example.disc, example.fovea) * np.exp(random.normal(0, 0.1))
    centre = example.fovea + random.normal(0, 0.045 * side, 2)
    matrix, _ = _placement(centre, MACULA / side, MACULA, random, tilt=10, upside_down=0.15)
    size, fovea = (MACULA, MACULA), _moved(example.fovea, matrix)
    rgb = cv2.warpAffine(example.square, matrix, size)
    if random.random() < 0.09:
        rgb = add_lesions(rgb, fovea, random)
    if random.random() < 0.08:
        rgb = shade(rgb, fovea + random.normal(0, 0.15 * MACULA, 2), random)
    if random.random() < 0.6:
        rgb = relight(rgb, random, harm=0.03)
    inside = fill(_moved(example.field.border, matrix), *size)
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
    zoom = random.uniform(1.05, 1.9)
    if chance < 0.76 and np.isfinite(example.disc).all():
        # From the disc's middle to well on its nasal side, where the fovea must be estimated.
        nasal = np.nan_to_num(example.disc - example.fovea) * random.uniform(0, 0.4)
        return example.disc + nasal + random.normal(0, 25, 2), zoom
    if chance > 0.92 and np.isfinite(step := example.fovea - example.disc).all():
        return example.fovea + step * random.uniform(0, 0.4), 1.1 + 0.4 * (zoom - 1)
    slack = SQUARE / 2 * (1.15 - 1 / zoom)
    return middle + random.uniform(-1, 1, 2) * [slack, 0.7 * slack], zoom


def _placement(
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


def _moved(points: Array, matrix: Array) -> Array:
    return np.asarray(points @ matrix[:, :2].T + matrix[:, 2])


def _aperture(random: Random) -> Array:
    """Round, cut at top and bottom, or as wide as the frame."""
    half = OVERVIEW // 2
    radius = half * (random.uniform(1, 1.45) if random.random() < 0.25 else 1)
    inside = cv2.circle(np.zeros((OVERVIEW,) * 2, np.uint8), (half, half), int(radius), 255, -1)
    if random.random() < 0.25:
        margin = random.integers(4, 44)
        inside[:margin] = inside[-margin:] = 0
    elif random.random() < 0.12:
        margin = random.integers(4, 60)
        inside[:, :margin] = inside[:, -margin:] = 0
    return inside


def _in_view(point: Array, depth: Array, rim: float) -> float:
    """1, 0, or NaN for a point that is unknown or lies less than `rim` beyond the field."""
    if np.isnan(point).any():
        return np.nan
    nearest = np.clip(np.rint(point), 0, OVERVIEW - 1).astype(int)
    within = depth[nearest[1], nearest[0]] - np.linalg.norm(point - nearest)
    return 1.0 if within > 0 else 0.0 if within < -rim else np.nan
