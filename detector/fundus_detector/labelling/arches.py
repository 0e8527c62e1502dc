"""Model labels for the arch: the widest vein on each side, where a slow teacher is sure of it."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import cv2
import numpy as np

from fundus_detector import arch
from fundus_detector.arrays import Array, Pixels, Point
from fundus_detector.detector import Detector
from fundus_detector.fan import Fan, both_fans, trace, unroll
from fundus_detector.field import find_field
from fundus_detector.labels import POINT_COLUMNS, Label, listed_name
from fundus_detector.network.maps import sigmoid
from fundus_detector.network.runtime import open_session
from fundus_detector.network.views import FAN_STRIDE, cut_square, fan_view

TEACHER_SQUARE = 768
TEACHER_FAN = 256, 352
_CELLS = TEACHER_FAN[0] // FAN_STRIDE, TEACHER_FAN[1] // FAN_STRIDE
_NUDGES = (0, 0), (-0.12, 0.03), (0.12, -0.03), (0.03, 0.08), (-0.03, -0.08)
"""Of the fovea, in distances to the disc. Each gives the teacher another view."""
_LEAST_ON_VEIN = 0.88
_LONGEST_GAP = 7
"""In columns."""
_SHARPEST_TURN = 55
_TRACE_POINTS = 24


@dataclass(frozen=True)
class ArchLabel:
    """In the photograph's pixels. A doubtful half is empty, and then so are the 16 points."""

    label: Label
    disc: Point
    fovea: Point
    halves: tuple[tuple[Point, ...], ...]
    points: Array | None


class ArchTeacher:
    def __init__(self, teacher: Path, model: Path | None = None) -> None:
        self._session, self._detector = (
            open_session(teacher.read_bytes()),
            Detector("network", model),
        )

    def __call__(self, label: Label, rgb: Pixels) -> ArchLabel | None:
        found = self._detector(rgb)
        if not (found.disc and found.fovea and found.side):
            return None
        if label.side not in (None, found.side.value):
            return None
        view = cut_square(rgb, find_field(rgb), TEACHER_SQUARE)
        square, field, to_source = view.square, view.field, view.to_source
        disc = found.disc.transformed(to_source.inverse)
        fovea = to_source.inverse(label.fovea or found.fovea.point)
        inside, fans = field.mask(TEACHER_SQUARE, TEACHER_SQUARE), both_fans(disc.point, fovea)
        core = field.core.mask(TEACHER_SQUARE, TEACHER_SQUARE)
        seen = np.array([unroll(core, fan.grid(_CELLS)) > 127 for fan in fans])
        veins = np.array([self._veins(square, inside, fan) for fan in fans]) * seen
        # After a blur, a wide vein stands higher than a narrow one.
        wide = np.array([cv2.GaussianBlur(half, (0, 0), 1.8) for half in veins])
        scores = np.where(seen, wide + 0.25 * np.log(veins + 0.02), 0.1)
        lines, rows = trace(fans, scores, steepest=6, stiffness=0.015)
        halves = []
        for line, row, chances in zip(lines, rows, veins, strict=True):
            part = arch.span(line, disc, fovea, field)
            sure = _is_vein(chances[row, np.arange(len(row))][part])
            halves.append(line[part] if sure and _is_smooth(line[part]) else line[:0])
        if not any(map(len, halves)):
            return None
        points = None
        if all(map(len, halves)):
            points = to_source.points(
                arch.model_points(disc, np.array(fovea), (halves[0], halves[1]))
            )
        traces = tuple(arch.as_half(to_source.points(half), _TRACE_POINTS) for half in halves)
        return ArchLabel(label, found.disc.point, to_source(fovea), traces, points)

    def _veins(self, square: Pixels, inside: Array, fan: Fan) -> Array:
        """The chance of a vein in each cell of the fan, over all views."""
        cells, total, weight = (
            fan.grid(_CELLS).reshape(-1, 2),
            np.zeros(_CELLS),
            np.full(_CELLS, 1e-6),
        )
        axes = arch.half_axes(fan.disc, fan.fovea, upper=fan.upper)
        for nudge in _NUDGES:
            view = Fan(fan.disc, fan.fovea + np.array(nudge) @ axes, fan.upper)
            picture = fan_view(square, inside, view.grid(TEACHER_FAN))
            chances = sigmoid(self._session.run(None, {"pictures": picture[None]})[0][0, 1])
            places = np.column_stack(view.places(cells)) * _CELLS[::-1] - 0.5
            back = places.reshape(*_CELLS, 2).astype(np.float32)
            total += unroll(chances, back)
            weight += unroll(np.ones_like(chances), back)
        return np.asarray(total / weight, np.float32)


def _is_vein(chances: Array) -> bool:
    """A long gap means that the line has jumped from one vessel to another."""
    on = np.flatnonzero(np.concatenate([[True], chances > 0.5, [True]]))
    gap = np.diff(on).max() - 1
    return bool(
        len(chances) > 30 and gap <= _LONGEST_GAP and len(on) - 2 >= _LEAST_ON_VEIN * len(chances)
    )


def _is_smooth(line: Array) -> bool:
    """A sharp corner means that the line has turned into a branch, or along the field's rim."""
    steps = np.diff(arch.evenly(line, 13), axis=0) @ [1, 1j]
    return bool(np.abs(np.angle(steps[1:] / steps[:-1], deg=True)).max() < _SHARPEST_TURN)


def write_arch_labels(made: Iterable[ArchLabel], folder: Path, stream: TextIO) -> None:
    """Images are named from `folder`, that of the table which lists them."""
    writer = csv.writer(stream, lineterminator="\n")
    columns = (f"{name}_{axis}" for name in POINT_COLUMNS for axis in "xy")
    writer.writerow(["image", *columns, "superior", "inferior", "note"])
    for one in made:
        points = np.array([one.disc, one.fovea]) if one.points is None else one.points
        cells = [f"{value:.0f}" for value in points.ravel()]
        traces = (
            " ".join(f"{value:.1f}" for point in half for value in point) for half in one.halves
        )
        padding = [""] * (2 * len(POINT_COLUMNS) - len(cells))
        writer.writerow(
            [listed_name(one.label, folder), *cells, *padding, *traces, "model-labelled"]
        )
