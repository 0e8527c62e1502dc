"""The shapes that mark a result, and the words that go with them."""

import math
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

import cv2
import numpy as np

from fundus_detector.arrays import Array, Pixels, Point
from fundus_detector.landmarks import Landmarks, circle, stretched

Layer = Literal["disc", "fovea", "arch", "zones"]
COLOURS: dict[Layer, tuple[int, int, int]] = {
    "disc": (0, 255, 150),
    "fovea": (150, 235, 255),
    "arch": (235, 160, 255),
    "zones": (240, 240, 240),
}
"""None is red or yellow, which would pass for a haemorrhage or an exudate."""
DISCLAIMER = "Automatic, not for grading"
_USUAL_DISC = 0.14
"""A disc's diameter, as a share of the width of a 45 degree field."""
_EYES = {"L": "Left eye", "R": "Right eye"}
_FIELDS = {"macula": "macula-centred", "disc": "disc-centred", "other": "other field"}


@dataclass(frozen=True)
class Shape:
    """A line through points. A closed one ends where it starts."""

    layer: Layer
    points: tuple[Point, ...]


def shapes(landmarks: Landmarks, width: int, height: int) -> list[Shape]:
    """List everything that is drawn on a photograph of this size, cut off at its edges."""
    square = landmarks.on_pixels(1)
    disc, fovea = square.disc, square.fovea
    lines: list[tuple[Layer, tuple[Point, ...]]] = []
    if disc:
        lines.append(("disc", (*disc.outline, disc.outline[0])))
    if square.arch:
        lines += [("arch", half) for half in square.arch.halves]
    if fovea and fovea.in_view:
        # Four ticks point at the fovea and leave it uncovered.
        unit = disc_size(square, width)
        inner, outer = (circle(fovea.point, radius * unit, 4) for radius in (0.2, 0.42))
        lines += [("fovea", tick) for tick in zip(inner, outer, strict=True)]
        if disc and not disc.outline_estimated:
            rings = (circle(fovea.point, count * disc.diameter, 120) for count in (1, 2))
            lines += [("zones", (*ring, ring[0])) for ring in rings]

    def inside(point: Point) -> bool:
        return 0 <= point[0] <= width - 1 and 0 <= point[1] <= height - 1

    runs = (
        (layer, tuple(run))
        for layer, line in lines
        for kept, run in groupby(stretched(line, 1 / landmarks.pixel_aspect), inside)
        if kept
    )
    return [Shape(layer, run) for layer, run in runs if len(run) > 1]


def disc_size(landmarks: Landmarks, width: int) -> float:
    """Give the disc's diameter, or the likely one. Marks are sized by it, to suit any camera."""
    if landmarks.disc:
        return landmarks.disc.diameter
    return _USUAL_DISC * (landmarks.window_width or landmarks.field_width or width)


@dataclass(frozen=True)
class Caption:
    """What the shapes cannot say. All of it is ASCII."""

    title: str
    """The side and the field."""
    legend: dict[Layer, str]
    facts: list[str]
    warnings: list[str]

    def lines(self) -> list[str]:
        """Give it as plain lines, for a viewer that sets the text itself."""
        named = ", ".join(self.legend.values())
        return [*filter(None, (self.title, named, *self.facts, *self.warnings, DISCLAIMER))]


def caption(landmarks: Landmarks, header_side: str | None = None) -> Caption:
    """Describe a result in a few words for a grader."""
    disc, fovea, side = landmarks.disc, landmarks.fovea, landmarks.side
    legend: dict[Layer, str] = {}
    facts, warnings = [], []
    if disc:
        note = " (usual size)" if disc.outline_estimated else "" if disc.whole else " (completed)"
        legend["disc"] = f"Disc {_percent(disc.confidence)}{note}"
    if fovea and fovea.in_view:
        legend["fovea"] = f"Fovea {_percent(fovea.confidence)}"
    if landmarks.arch:
        legend["arch"] = "Venous arch"
    if disc and "fovea" in legend and not disc.outline_estimated:
        legend["zones"] = "1 and 2 disc diameters"
    if side:
        facts.append(f"Side from the pixels: {side.value} {_percent(side.confidence)}.")
    if gap := landmarks.disc_fovea:
        target = "fovea" if "fovea" in legend else "estimated fovea, out of view"
        angle = "" if gap.degrees is None else f", {gap.degrees:.1f} degrees"
        facts.append(f"Disc to {target}: {gap.disc_diameters:.2f} diameters{angle}.")
    if side and header_side and header_side != side.value:
        warnings.append(f"The header says {header_side}, but the pixels show {side.value}.")
    if reason := landmarks.reason:
        warnings.append(f"{reason[0].upper()}{reason[1:]}.")
    if quality := landmarks.quality:
        flaws = ["not clear"] * (not quality.clear) + ["not well positioned"] * (
            not quality.positioned
        )
        if quality.advice:
            warnings.append(f"{' and '.join(flaws).capitalize()}: {quality.advice}.")
        else:
            facts.append("Clear and well positioned.")
    return Caption(_title(landmarks, header_side), legend, facts, warnings)


def _title(landmarks: Landmarks, header_side: str | None) -> str:
    side = landmarks.side.value if landmarks.side else header_side
    eye = "Side in dispute" if header_side not in (side, None) else _EYES.get(side or "")
    view = _FIELDS.get(landmarks.field or "") if landmarks.status == "ok" else landmarks.status
    return ", ".join(filter(None, (eye or "Side unknown", view)))


def _percent(confidence: float) -> str:
    return f"{min(99, math.floor(confidence * 100))}%"


def grey(levels: Array) -> Pixels:
    """Make a picture of levels from 0 to 255."""
    return cv2.cvtColor(levels.clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2RGB)


def sixteenths(points: Array) -> Array:
    """Convert points for OpenCV, which draws between pixels when given them with `shift=4`."""
    return np.asarray(np.rint(points * 16), np.int32)
