"""One photograph's result, and the forms in which it is stored and shown."""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fundus_detector import Landmarks
from fundus_detector.anatomy import disc_extent
from fundus_detector.arrays import Pixels, Point
from fundus_detector.drawing import draw
from fundus_detector.mask import MASK_MARGIN, Mask, disc_mask
from fundusd.analysis.records import Record, bare_record
from fundusd.images.photograph import Photograph

if TYPE_CHECKING:
    from pydantic import TypeAdapter


@dataclass(frozen=True)
class Result:
    landmarks: Landmarks
    width: int
    height: int
    header_side: str | None

    @property
    def side_disputed(self) -> bool:
        side = self.landmarks.side
        return bool(side and self.header_side and side.value != self.header_side)

    @property
    def side(self) -> str | None:
        """The eye, by the pixels or else the header. None if it is unknown or in dispute."""
        seen = self.landmarks.side
        return None if self.side_disputed else seen.value if seen else self.header_side

    @property
    def reason(self) -> str | None:
        notes = [self.landmarks.reason]
        if self.landmarks.side and self.side_disputed:
            seen = self.landmarks.side.value
            notes.append(f"the header says side {self.header_side} but the pixels show {seen}")
        return "; ".join(filter(None, notes)) or None

    def mask(self, margin: float | None) -> Mask | None:
        margin = MASK_MARGIN if margin is None else margin
        return disc_mask(self.landmarks, self.width, self.height, margin)

    def picture(self, photograph: Photograph) -> Pixels:
        landmarks = self.landmarks.on_pixels(1).transformed(photograph.to_source.inverse)
        return draw(photograph.pixels, landmarks, self.header_side)

    def stored(self) -> Record:
        return dict(_adapter().dump_python(self, mode="json"))

    @staticmethod
    def from_stored(stored: Record) -> "Result":
        """Read what `stored` wrote, in this release or an earlier one."""
        found = stored["landmarks"]
        if found.get("disc") and "whole_disc_in_view" in found:  # Storage format 0001.
            disc = found["disc"] | {"whole": found["whole_disc_in_view"]}
            stored = stored | {"landmarks": found | {"disc": disc}}
        return _adapter().validate_python(stored)

    def record(self, source: str) -> Record:
        """As `--format jsonl` prints it."""
        found = self.landmarks
        record = bare_record(source, found.status, self.reason, found.method, found.model)
        record |= {"width": self.width, "height": self.height, "field": found.field}
        for name, point in (("disc", found.disc), ("fovea", found.fovea)):
            record[name] = point and {
                "x": round(point.x, 1),
                "y": round(point.y, 1),
                "confidence": round(point.confidence, 3),
                "in_view": point.in_view,
                "to_edge": point.to_edge and round(point.to_edge, 2),
            }
        if disc := found.disc:
            extent = disc_extent(found.on_pixels(1))
            record["disc"] |= {
                "diameter": round(disc.diameter, 1),
                "width": extent and round(extent[0], 1),
                "height": extent and round(extent[1], 1),
                "outline": _rounded(disc.outline),
                "outline_estimated": disc.outline_estimated,
                "whole": disc.whole,
            }
        if found.arch:
            record["arch"] = {
                name: _rounded(half) or None for name, half in vars(found.arch).items()
            }
        if side := found.side:
            record["side"] = {
                "value": side.value,
                "confidence": round(side.confidence, 3),
                "header": self.header_side,
                "disputed": self.side_disputed,
            }
        if gap := found.disc_fovea:
            record["disc_fovea"] = {
                "pixels": round(gap.pixels, 1),
                "disc_diameters": round(gap.disc_diameters, 2),
                "degrees": gap.degrees and round(gap.degrees, 1),
            }
        if aperture := found.aperture:
            record["aperture"] = {name: round(value, 1) for name, value in vars(aperture).items()}
        if quality := found.quality:
            advice = quality.advice and quality.advice.value
            record["quality"] = vars(quality) | {"score": round(quality.score, 3), "advice": advice}
        return record


def _rounded(points: tuple[Point, ...]) -> list[list[float]]:
    return [[round(x, 1), round(y, 1)] for x, y in points]


@functools.cache
def _adapter() -> "TypeAdapter[Result]":
    from pydantic import TypeAdapter

    return TypeAdapter(Result)
