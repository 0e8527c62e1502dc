"""The field: the lit, mostly round part of a photograph that shows the retina."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import cv2
import numpy as np

from fundus_detector.arrays import Array, Pixels, Point
from fundus_detector.transform import Transform

_SKETCH = 320
"""The field is looked for in a copy of about this many pixels."""
_SHARP_STEP = 25
"""Levels of 255, gained within two pixels of that copy."""


@dataclass(frozen=True, eq=False)
class Field:
    """A convex region, whole even where it is underexposed."""

    border: Array
    """(n, 2) points round it."""
    is_round: bool = False
    """Whether a camera's round or oval aperture shows in its border."""
    has_rival: bool = False
    """Whether a second field of like size lies beside it, as in a stereo pair."""

    @cached_property
    def width(self) -> float:
        return float(np.ptp(self.border[:, 0]))

    @cached_property
    def height(self) -> float:
        return float(np.ptp(self.border[:, 1]))

    @cached_property
    def centre(self) -> Point:
        x, y = (self.border.min(axis=0) + self.border.max(axis=0)) / 2
        return float(x), float(y)

    @cached_property
    def core(self) -> "Field":
        """Without the rim, whose dark line would pass for a vein."""
        return Field((self.border - self.centre) * 0.97 + self.centre)

    def depth(self, point: Point) -> float:
        """How far inside the border a point lies; negative outside."""
        border = self.border.astype(np.float32)
        return float(cv2.pointPolygonTest(border, (float(point[0]), float(point[1])), True))

    def mask(self, width: int, height: int) -> Array:
        """(height, width), uint8: 255 inside."""
        return fill(self.border, width, height)

    def within(self, aperture: Array) -> "Field":
        """The part that a convex (n, 2) polygon lets through. They must overlap."""
        one, other = (cv2.convexHull(ring.astype(np.float32)) for ring in (self.border, aperture))
        _, shared = cv2.intersectConvexConvex(one, other)
        return Field(shared.reshape(-1, 2).astype(np.float64), is_round=True)

    def transformed(self, transform: Transform) -> "Field":
        return Field(transform.points(self.border), self.is_round, self.has_rival)


def fill(polygon: Array, width: int, height: int) -> Array:
    """(height, width), uint8: 255 inside an (n, 2) polygon."""
    mask = np.zeros((height, width), np.uint8)
    cv2.fillPoly(mask, [np.rint(polygon * 16).astype(np.int32)], 255, shift=4)
    return mask


def centre_and_diameter(polygon: Array) -> tuple[Point, float]:
    """The centroid, and the diameter of a circle of the same area."""
    moments = cv2.moments(polygon.astype(np.float32))
    area = moments["m00"]
    return (moments["m10"] / area, moments["m01"] / area), float(2 * np.sqrt(area / np.pi))


def centred_on(
    field: Field, disc: Point | None, fovea: Point | None, pole_width: float
) -> Literal["macula", "disc", "other"]:
    """What a field was aimed at. `pole_width` is the field's own, or in a wide one that of 45°."""
    to_disc, to_fovea = (math.dist(p, field.centre) if p else math.inf for p in (disc, fovea))
    if min(to_disc, to_fovea) > 0.25 * pole_width:
        return "other"
    return "disc" if to_disc < to_fovea else "macula"


def find_field(rgb: Pixels) -> Field:
    """Find the field. A picture without a surround is all field."""
    height, width = rgb.shape[:2]
    frame = np.array([[0, 0], [width, 0], [width, height], [0, height]]) - 0.5
    scale = max(1.0, max(width, height) / _SKETCH)
    if min(width, height) < 8 * scale:
        return Field(frame)
    to_source = Transform.reduction(scale)
    size = int(width / scale), int(height / scale)
    sketch = cv2.resize(rgb, None, fx=1 / scale, fy=1 / scale)[: size[1], : size[0]]
    lit, contrast = _lit(cv2.medianBlur(np.ascontiguousarray(sketch), 3))
    contours, _ = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    parts = sorted(contours, key=cv2.contourArea, reverse=True)
    if not parts or cv2.contourArea(parts[0]) < 64:
        return Field(frame)
    edge = parts[0].reshape(-1, 2).astype(np.float64)
    circle = _fit_circle(edge, size)
    border = cv2.convexHull(parts[0]).reshape(-1, 2).astype(np.float64)
    if circle is not None and not _ends_sharply(
        border, ring := _complete(edge, *circle, size), contrast
    ):
        border = ring
    # Contours run through the centres of the outermost lit pixels, half a pixel inside.
    border += 0.5 * np.sign(border - (border.min(axis=0) + border.max(axis=0)) / 2)
    rival = len(parts) > 1 and cv2.contourArea(parts[1]) > 0.5 * cv2.contourArea(parts[0])
    has_surround = cv2.contourArea(border.astype(np.float32)) < 0.93 * size[0] * size[1]
    return Field(to_source.points(border), circle is not None and has_surround, rival)


def _lit(sketch: Pixels) -> tuple[Array, Array]:
    """255 where a pixel differs from the black, grey or white surround; and by how much."""
    patch = max(2, min(sketch.shape[:2]) // 40)
    ends = slice(patch), slice(-patch, None)
    patches = np.array([sketch[y, x].reshape(-1, 3) for y in ends for x in ends])
    corners = np.sort(patches, axis=1)[:, patch**2 // 2].astype(float)
    neutral = corners[np.ptp(corners, axis=1) <= 12]
    if not len(neutral):
        return np.full(sketch.shape[:2], 255, np.uint8), _brightest(sketch)
    surround = neutral[np.argsort(neutral.sum(axis=1))[(len(neutral) - 1) // 2]]
    contrast = _brightest(cv2.absdiff(sketch, np.array([*surround, 0.0])))
    levels = np.sort(contrast[::4, ::4], axis=None, kind="stable")
    least = min(max(int(0.06 * levels[len(levels) * 95 // 100]), 1), 10)
    lit = contrast > least
    if surround.max() > 40:
        # A photograph pasted on a light page keeps its own black corners.
        lit &= _brightest(sketch) > 12
    opened = cv2.morphologyEx(lit.astype(np.uint8) * 255, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    return opened, contrast


def _brightest(rgb: Pixels) -> Array:
    red, green, blue = cv2.split(rgb)
    return cv2.max(cv2.max(red, green), blue)


def _fit_circle(edge: Array, size: tuple[int, int]) -> tuple[Array, float] | None:
    """The circle that holds the lit pixels and that much of their edge lies on, if any."""
    free = edge[((edge > 0) & (edge < np.array(size) - 1)).all(axis=1)]
    if len(free) < 30:
        return None
    free = free[np.linspace(0, len(free) - 1, 120).astype(int)]
    terms = np.column_stack([2 * free, np.ones(len(free))])
    squares = (free**2).sum(axis=1)
    steps = np.array([12, 24, 40])[:, None, None] * np.arange(3)
    triples = ((np.arange(0, 120, 4)[:, None] + steps) % 120).reshape(-1, 3)
    triples = triples[np.abs(np.linalg.det(terms[triples])) > 1]
    if not len(triples):
        return None
    fits = np.linalg.solve(terms[triples], squares[triples][..., None])[..., 0]
    radii = np.sqrt(fits[:, 2] + (fits[:, :2] ** 2).sum(axis=1))[:, None]
    beyond = np.sqrt(np.abs(squares - fits @ terms.T + radii**2)) - radii
    on_circle = np.abs(beyond) < 1 + 0.02 * radii
    score = on_circle.mean(axis=1) - 4 * (beyond > 2 + 0.06 * radii).mean(axis=1)
    score[radii[:, 0] > 0.8 * np.ptp(edge, axis=0).max()] = 0
    if score.max() < 0.35:
        return None
    chosen = on_circle[score.argmax()]
    fit = np.linalg.lstsq(terms[chosen], squares[chosen], rcond=None)[0]
    return fit[:2], float(np.sqrt(fit[2] + (fit[:2] ** 2).sum()))


def _ends_sharply(hull: Array, ring: Array, contrast: Array) -> bool:
    """Whether the lit pixels stop short of a ring at another aperture's edge, and not in shadow.

    An ultra-wide field is an oval, and a cropped one may have any convex shape.
    """
    kernel = np.ones((7, 7), np.uint8)
    well_inside = cv2.erode(fill(ring, *contrast.shape[::-1]), kernel, borderValue=(0,))
    edge = cv2.polylines(np.zeros_like(contrast), [hull.astype(np.int32)], True, (255,))
    short = cv2.bitwise_and(edge, well_inside)
    if cv2.countNonZero(short) < 0.05 * cv2.countNonZero(edge):
        return False
    just_inside = cv2.dilate(contrast, kernel[:5, :5])[short > 0]
    return bool(np.percentile(just_inside, 25) > _SHARP_STEP)


def _complete(edge: Array, centre: Array, radius: float, size: tuple[int, int]) -> Array:
    """The circle, cut by the frame and wherever the lit pixels end in a straight line."""
    low, high = np.zeros(2), np.array(size) - 1.0
    for axis in (0, 1):
        for limit, end in ((low, edge[:, axis].min()), (high, edge[:, axis].max())):
            chord = 2 * np.sqrt(max(radius**2 - (end - centre[axis]) ** 2, 0))
            if (np.abs(edge[:, axis] - end) <= 1).sum() > 0.7 * chord:
                limit[axis] = end
    angles = np.linspace(0, 2 * np.pi, 96, endpoint=False)
    ring = centre + radius * np.column_stack([np.cos(angles), np.sin(angles)])
    return np.asarray(np.clip(ring, low, high))
