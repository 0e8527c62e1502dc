"""Carrying the fovea from a macula-centred photograph to the other photographs of that eye.

In a disc-centred field the macula often lies in the pupil's shadow, where a model can only guess.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np

from fundus_detector.arrays import Array, Pixels, Point
from fundus_detector.field import find_field
from fundus_detector.labelling.points import ModelLabel
from fundus_detector.labels import Reader
from fundus_detector.network.views import SQUARE, cut_square
from fundus_detector.transform import Transform

Features = tuple[Array, Array, Transform]
"""Spots in the square, their RootSIFT descriptors, and the way back to the photograph."""
_NEIGHBOURS = 4
"""An eye's other photographs are looked for within so many rows, up and down."""
_LEAST_MATCHES = 25
_MOST_DISCORD = 12
"""In pixels of the square."""


def carry_foveas(made: list[ModelLabel], read: Reader) -> Iterator[ModelLabel]:
    """Each label, with the fovea of a better view of the same eye where the two can be aligned."""
    features = lru_cache(2 * _NEIGHBOURS + 1)(lambda image: features_of(read(image)))
    for row, one in enumerate(made):
        carried = (
            carry(other.fovea, features(other.label.image), features(one.label.image))
            for other in made[max(0, row - _NEIGHBOURS) : row + _NEIGHBOURS + 1]
            if other.fovea and other.is_macula_centred and _eye(other) == _eye(one)
        )
        wanted = one.disc and not one.is_macula_centred
        yield replace(one, fovea=next(filter(None, carried), one.fovea)) if wanted else one


def _eye(made: ModelLabel) -> tuple[str, str, str | None]:
    return made.label.source, made.label.person, made.label.side


def carry(point: Point, origin: Features, target: Features) -> Point | None:
    """Where a point of one photograph lies in another. None unless their vessels agree on it."""
    (here, seen, from_origin), (there, sought, from_target) = origin, target
    if min(len(here), len(there)) < _LEAST_MATCHES:
        return None
    matches = [
        best
        for best, second in cv2.BFMatcher().knnMatch(seen, sought, 2)
        if best.distance < 0.85 * second.distance
    ]
    if len(matches) < _LEAST_MATCHES:
        return None
    here, there = here[[m.queryIdx for m in matches]], there[[m.trainIdx for m in matches]]
    warp, fitting = cv2.findHomography(here, there, cv2.USAC_MAGSAC, 3.0)
    if warp is None or fitting.sum() < _LEAST_MATCHES:
        return None
    # The point often lies beyond the matches, where a warp can stray and a rigid move cannot.
    kept = fitting[:, 0] > 0
    rigid = cv2.estimateAffinePartial2D(here[kept], there[kept], ransacReprojThreshold=10)[0]
    start = np.array([*from_origin.inverse(point), 1])
    x, y, depth = warp @ start
    end = x / depth, y / depth
    return from_target(end) if np.linalg.norm(rigid @ start - end) < _MOST_DISCORD else None


def features_of(rgb: Pixels) -> Features:
    view = cut_square(rgb, find_field(rgb))
    square, field, to_source = view.square, view.field, view.to_source
    inside = field.mask(SQUARE, SQUARE)
    weight = (inside > 0).astype(np.float32)

    def around(values: Array, sigma: float) -> Array:
        sums = cv2.GaussianBlur(np.dstack([values * weight, weight]), (0, 0), sigma)
        return np.asarray(sums[..., 0] / (sums[..., 1] + 1e-3))

    detail = (square[..., 1] - around(square[..., 1], 8)) * weight
    even = 128 + 40 * detail / (np.sqrt(around(detail**2, 25)) + 0.7)
    spots, descriptors = cv2.SIFT.create(1500, contrastThreshold=0.015).detectAndCompute(
        even.clip(0, 255).astype(np.uint8), cv2.erode(inside, np.ones((15, 15), np.uint8))
    )
    if not spots:
        return np.empty(0), np.empty(0), to_source
    rooted = np.sqrt(descriptors / descriptors.sum(axis=1, keepdims=True))
    return np.array([spot.pt for spot in spots], np.float32), rooted, to_source
