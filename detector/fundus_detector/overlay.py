"""The shapes that mark a result, and the mask and picture made from them."""

import math
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

import cv2
import numpy as np

from fundus_detector.arrays import Array, Pixels, Point
from fundus_detector.field import fill
from fundus_detector.landmarks import Landmarks, circle
from fundus_detector.transform import Transform

MASK_MARGIN = 0.05
"""In disc diameters: the least that covers the disc. `docs/model.md` has the measurement."""
_ESTIMATE_MARGIN = 0.15
"""Added round a circle that only stands in for the outline."""

Layer = Literal["disc", "fovea", "arch", "zones"]
COLOURS: dict[Layer, tuple[int, int, int]] = {
    "disc": (0, 230, 118),
    "fovea": (0, 229, 255),
    "arch": (255, 234, 0),
    "zones": (235, 235, 235),
}
CAPTION = "Automatic, not for grading"


@dataclass(frozen=True)
class Shape:
    """A line through points. A closed one ends where it starts."""

    layer: Layer
    points: tuple[Point, ...]


def shapes(landmarks: Landmarks, width: int, height: int) -> list[Shape]:
    """Everything that is drawn on a photograph of this size, cut off at its edges."""
    disc, fovea = landmarks.disc, landmarks.fovea
    lines: list[tuple[Layer, tuple[Point, ...]]] = []
    if disc:
        lines.append(("disc", (*disc.outline, disc.outline[0])))
    if landmarks.arch:
        lines += [("arch", half) for half in landmarks.arch.halves]
    if fovea and fovea.in_view:
        # Four ticks point at the fovea and leave it uncovered.
        unit = (landmarks.field_width or width) / 100
        inner, outer = (circle(fovea.point, radius * unit, 4) for radius in (2.5, 5.5))
        lines += [("fovea", tick) for tick in zip(inner, outer, strict=True)]
        if disc and not disc.outline_estimated:
            rings = (circle(fovea.point, count * disc.diameter, 120) for count in (1, 2))
            lines += [("zones", (*ring, ring[0])) for ring in rings]

    def inside(point: Point) -> bool:
        return 0 <= point[0] <= width - 1 and 0 <= point[1] <= height - 1

    runs = (
        (layer, tuple(run)) for layer, line in lines for kept, run in groupby(line, inside) if kept
    )
    return [Shape(layer, run) for layer, run in runs if len(run) > 1]


@dataclass(frozen=True, eq=False)
class Mask:
    """Only the rows round the disc are held, which spares 12 MB for each photograph."""

    height: int
    top: int
    """A multiple of 8."""
    band: Array

    def pixels(self) -> Array:
        """(height, width), uint8, 255 on the disc."""
        whole = np.zeros((self.height, self.band.shape[1]), np.uint8)
        whole[self.top : self.top + len(self.band)] = self.band
        return whole

    def bits(self) -> bytes:
        """Eight pixels to a byte, the first in its lowest bit, with no gap between rows."""
        width, packed = self.band.shape[1], np.packbits(self.band, bitorder="little").tobytes()
        return (bytes(self.top * width // 8) + packed).ljust(-(-self.height * width // 8), b"\0")


def disc_mask(
    landmarks: Landmarks, width: int, height: int, margin: float = MASK_MARGIN
) -> Mask | None:
    """Empty if the disc is out of view; None if it is unknown."""
    disc = landmarks.disc
    if disc is None:
        return (
            Mask(height, 0, np.zeros((1, width), np.uint8)) if landmarks.disc_out_of_view else None
        )
    growth = (margin + _ESTIMATE_MARGIN * disc.outline_estimated) * disc.diameter
    outline = np.array(disc.outline)
    ends = outline[:, 1].min() - growth - 2, outline[:, 1].max() + growth + 2
    first, last = np.clip(ends, 0, height - 1).astype(int).tolist()
    top = first - first % 8
    outline = outline - [0, top]
    band = fill(outline, width, last + 1 - top)
    if growth >= 1:
        cv2.polylines(band, [_fixed(outline)], True, (255,), round(2 * growth), shift=4)
    return Mask(height, top, band)


def caption(landmarks: Landmarks, header_side: str | None = None) -> list[str]:
    """A few short lines that say what the shapes cannot."""
    facts = []
    if side := landmarks.side:
        facts.append(f"side {side.value} {_percent(side.confidence)}")
        if header_side and header_side != side.value:
            facts[-1] += f" but the header says {header_side}"
    if disc := landmarks.disc:
        facts.append(f"disc {_percent(disc.confidence)}")
    if fovea := landmarks.fovea:
        facts.append(
            f"fovea {_percent(fovea.confidence)}" if fovea.in_view else "fovea out of view"
        )
    lines = [CAPTION, ", ".join(facts)]
    if gap := landmarks.disc_fovea:
        angle = "" if gap.degrees is None else f", {gap.degrees:.1f} degrees"
        lines.append(f"disc to fovea {gap.disc_diameters:.2f} diameters{angle}")
    if landmarks.reason:
        prefix = "" if landmarks.status == "ok" else f"{landmarks.status}: "
        lines.append(prefix + landmarks.reason)
    return [line for line in lines if line]


def draw(rgb: Pixels, landmarks: Landmarks, header_side: str | None = None) -> Pixels:
    """A copy, at most 1,280 pixels long, with the shapes on it and the caption under it."""
    to_source = Transform.reduction(max(1, max(rgb.shape) / 1280))
    height, width = (max(1, int(length / to_source.scale)) for length in rgb.shape[:2])
    picture = to_source.resample(rgb, width, height)
    for shape in shapes(landmarks.transformed(to_source.inverse), width, height):
        thickness = 1 if shape.layer in ("zones", "arch") else max(1, round(width / 500))
        line = [_fixed(np.array(shape.points))]
        cv2.polylines(picture, line, False, COLOURS[shape.layer], thickness, cv2.LINE_AA, shift=4)
    lines, pitch = caption(landmarks, header_side), max(12, width // 40)
    footer = np.zeros((pitch * len(lines) + pitch // 2, width, 3), np.uint8)
    for number, text in enumerate(lines, 1):
        spot, font = (pitch // 2, pitch * number), cv2.FONT_HERSHEY_SIMPLEX
        cv2.putText(footer, text, spot, font, pitch / 40, COLOURS["zones"], 1, cv2.LINE_AA)
    return np.vstack([picture, footer])


def grey(levels: Array) -> Pixels:
    """A picture of levels from 0 to 255."""
    return cv2.cvtColor(levels.clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2RGB)


def _percent(confidence: float) -> str:
    return f"{min(99, math.floor(confidence * 100))}%"


def _fixed(points: Array) -> Array:
    """OpenCV draws between pixels when points are given in sixteenths."""
    return np.asarray(np.rint(points * 16), np.int32)
