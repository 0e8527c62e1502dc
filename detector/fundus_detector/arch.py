"""The two temporal veins as lines, whichever method traced them."""

import math
from itertools import groupby

import cv2
import numpy as np

from fundus_detector.arrays import Array, Point
from fundus_detector.field import Field
from fundus_detector.landmarks import Disc

POINTS = 32
"""How many points each half of a result has."""
ANGLES = np.radians([22, 38, 55, 72, 90])
"""Where the shape model's points lie on each half: at the fovea, from the line to the disc."""
_REACHES = np.array([0.98, 0.93, 0.87, 0.83, 0.82])
"""How far from the fovea those points usually lie, in distances from there to the disc."""
_LONGEST_GAP = 0.03
"""How far a half may run over plain tissue, in distances from disc to fovea."""
_SHORTEST_CUT = 0.4
"""What must be left of a half that leaves its vein, in the same unit."""


def evenly(line: Array, count: int) -> Array:
    """Resample a line through (n, 2) points as (count, 2) points at equal steps."""
    travelled = np.concatenate([[0], np.hypot(*np.diff(line, axis=0).T).cumsum()])
    stops = np.linspace(0, travelled[-1], count)
    return np.column_stack([np.interp(stops, travelled, axis) for axis in line.T])


def span(line: Array, disc: Disc, fovea: Point, field: Field) -> slice:
    """Find the part of a line from the disc's edge to the fovea's column or the field's edge."""
    outline, border = (np.array(ring, np.float32) for ring in (disc.outline, field.core.border))
    points, way = line.tolist(), np.sign(fovea[0] - disc.x)
    near = np.flatnonzero(np.hypot(*(line - disc.point).T) < disc.diameter)
    within = (
        i for i in near[::-1].tolist() if cv2.pointPolygonTest(outline, points[i], False) >= 0
    )
    start = next(within, 0)
    for end in range(start + 1, len(points)):
        if cv2.pointPolygonTest(border, points[end], False) < 0:
            return slice(start, end)
        if (points[end][0] - fovea[0]) * way >= 0:
            return slice(start, end + 1)
    return slice(start, len(points))


def trusted_half(
    line: Array, chances: Array, disc: Disc, fovea: Point, least: float
) -> tuple[Point, ...]:
    """End a traced line where it leaves its vein. Empty if what is left cannot be trusted.

    `chances` holds each point's chance of lying on a vein, whose mean must reach `least`. A line
    is traced across its whole fan, so where its vein ends or turns away, it cuts across tissue to
    another. A faint stretch of vein counts for less of a gap than plain tissue does.
    """
    if len(line) < 2:
        return ()
    steps = np.hypot(*np.gradient(line, axis=0).T) / math.dist(disc.point, fovea)
    doubts = steps * (1 - 2 * chances)
    runs = (list(run) for _, run in groupby(range(len(line)), lambda point: doubts[point] > 0))
    end = next((run[0] for run in runs if doubts[run].sum() > _LONGEST_GAP), len(line))
    if end < len(line) and steps[:end].sum() < _SHORTEST_CUT:
        return ()
    return as_half(line[:end]) if chances[:end].mean() >= least else ()


def as_half(line: Array, count: int = POINTS) -> tuple[Point, ...]:
    """Resample a line as one half of an arch. Empty if it is too short to be one."""
    return tuple((x, y) for x, y in evenly(line, count).tolist()) if len(line) > 5 else ()


def half_axes(disc: Array, fovea: Array, *, upper: bool) -> Array:
    """Give the axes of one half, as rows: fovea to disc, and as far at a right angle to that."""
    x, y = disc - fovea
    turn = 1 if (x < 0) == upper else -1
    return np.array([[x, y], [-turn * y, turn * x]])


def polar(points: Array, fovea: Array, axes: Array) -> tuple[Array, Array]:
    """Give each point's angle from the line to the disc, and its reach in distances to the disc."""
    along, out = ((points - fovea) @ np.linalg.inv(axes)).T
    return np.arctan2(out, along), np.hypot(along, out)


def model_points(disc: Disc, fovea: Array, halves: tuple[Array, Array]) -> Array:
    """Place the (16, 2) points of Niemeijer et al. 2007, in the order of `docs/methods.md`.

    Where a vein has left the field, its points go on in the usual curve.
    """
    ring = evenly(np.array([*disc.outline, disc.outline[0]]), 360)
    centre = ring[:-1].mean(axis=0)
    leaning = (ring - centre) @ (fovea - centre) / np.hypot(*(ring - centre).T)
    points = [
        centre,
        fovea,
        ring[leaning.argmin()],
        halves[0][0],
        ring[leaning.argmax()],
        halves[1][0],
    ]
    for half, upper in zip(halves, (True, False), strict=True):
        axes = half_axes(centre, fovea, upper=upper)
        angles, distances = polar(half, fovea, axes)
        angles = np.maximum.accumulate(angles)
        ratios = distances / np.interp(angles, ANGLES, _REACHES)
        reaches = np.interp(ANGLES, angles, ratios) * _REACHES
        points += [*(fovea + (reaches * [np.cos(ANGLES), np.sin(ANGLES)]).T @ axes)]
    return np.array(points)
