"""What a detector returns. Points are in the photograph's pixels; see `arrays`."""

import dataclasses
import math
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Literal, Self

from fundus_detector.arrays import Point
from fundus_detector.transform import Transform

RIGHT_WITHIN = 40 / 630
"""A landmark is right within this share of the field's width (Niemeijer et al. 2009)."""
WIDE_SPAN = 0.29
"""A field is wide, 60° or more, if disc and fovea lie less than this share of its width apart."""


class Fault(StrEnum):
    """Why a landmark does not show, in words that a photographer can act on."""

    TOO_DARK = "too dark"
    TOO_BRIGHT = "too bright"
    OUT_OF_FOCUS = "out of focus"
    BADLY_POSITIONED = "badly positioned"


class Advice(StrEnum):
    """What a photographer should change. It is about the picture, never about the eye."""

    AIM_NASALLY = "aim further nasally"
    AIM_TEMPORALLY = "aim further temporally"
    AIM_HIGHER = "aim higher"
    AIM_LOWER = "aim lower"
    AIM_AT_POLE = "centre the macula or the disc"
    REFOCUS = "refocus"
    MORE_LIGHT = "use more light"
    LESS_LIGHT = "use less light"
    WAIT_FOR_PUPIL = "wait for the pupil to widen"
    CLEAR_GLARE = "check the lens, the lids and the working distance"


@dataclass(frozen=True)
class Quality:
    """Whether a photograph will do for screening."""

    score: float
    """The probability that a grader would accept it."""
    clear: bool
    """Whether it is sharp and lit well enough."""
    positioned: bool
    """Whether the landmark nearest the centre lies far enough from the field's edge."""
    advice: Advice | None
    """None if it is both."""


@dataclass(frozen=True)
class Aperture:
    """The smallest circle round the field."""

    x: float
    y: float
    diameter: float

    def transformed(self, transform: Transform) -> "Aperture":
        return Aperture(*transform((self.x, self.y)), self.diameter * transform.scale)


@dataclass(frozen=True)
class _Landmark:
    x: float
    y: float
    confidence: float
    """The probability that the point is right."""
    in_view: bool
    to_edge: float | None = dataclasses.field(default=None, kw_only=True)
    """From the fovea's centre or the disc's rim to the field's edge, in disc diameters."""

    @property
    def point(self) -> Point:
        return self.x, self.y

    def transformed(self, transform: Transform) -> Self:
        x, y = transform(self.point)
        return replace(self, x=x, y=y)


@dataclass(frozen=True)
class Fovea(_Landmark):
    """The fovea's centre. One that is not `in_view` is an estimate, and may lie off the picture."""


@dataclass(frozen=True)
class Disc(_Landmark):
    """The optic disc. Its point is the centre of its outline."""

    diameter: float
    """Of a circle with the outline's area."""
    outline: tuple[Point, ...]
    outline_estimated: bool = False
    """True when the method sees no outline, and this is a circle of the usual size."""
    whole: bool = True
    """False when the field's edge cuts it. Its outline and diameter are then completed."""

    @classmethod
    def circular(cls, point: Point, diameter: float, confidence: float) -> "Disc":
        outline = circle(point, diameter / 2)
        return cls(*point, confidence, True, diameter, outline, outline_estimated=True)

    def transformed(self, transform: Transform) -> Self:
        outline = tuple(map(transform, self.outline))
        moved = super().transformed(transform)
        return replace(moved, diameter=self.diameter * transform.scale, outline=outline)


@dataclass(frozen=True)
class Arch:
    """The temporal veins, from the disc's edge to the fovea's column or the field's edge.

    A half ends sooner where its vein is lost, and one that cannot be vouched for is empty.
    """

    superior: tuple[Point, ...]
    """The one nearer the top of the head."""
    inferior: tuple[Point, ...]

    @property
    def halves(self) -> tuple[tuple[Point, ...], tuple[Point, ...]]:
        return self.superior, self.inferior

    def transformed(self, transform: Transform) -> "Arch":
        return Arch(*(tuple(map(transform, half)) for half in self.halves))


@dataclass(frozen=True)
class Side:
    value: Literal["L", "R"]
    """As the pixels show it: in a right eye the disc lies right of the fovea."""
    confidence: float


@dataclass(frozen=True)
class DiscFovea:
    pixels: float
    disc_diameters: float
    degrees: float | None
    """Positive when the fovea lies below the disc, in either eye. None after an unknown turn."""


@dataclass(frozen=True)
class Landmarks:
    """The verdict on one photograph. What cannot be vouched for is None, and `reason` says why."""

    status: Literal["ok", "ungradable", "skipped"]
    method: str
    model: str
    reason: str | None = None
    fault: Fault | None = None
    field: Literal["macula", "disc", "other"] | None = None
    """What the photograph is centred on."""
    field_width: float | None = None
    window_width: float | None = None
    """Of the part that was measured: the whole field, or the posterior pole of a wide one."""
    disc: Disc | None = None
    fovea: Fovea | None = None
    arch: Arch | None = None
    side: Side | None = None
    disc_out_of_view: bool = False
    """True when there is no disc because it is known to lie outside the field."""
    down: Point | None = (0.0, 1.0)
    """The direction of the patient's feet in the picture; None after an unknown turn."""
    aperture: Aperture | None = None
    quality: Quality | None = None
    pixel_aspect: float = 1.0
    """A pixel's height over its width. Lengths are in pixel widths, and angles are true."""

    @property
    def disc_fovea(self) -> DiscFovea | None:
        if self.disc is None or self.fovea is None:
            return None
        step = self.fovea.x - self.disc.x, (self.fovea.y - self.disc.y) * self.pixel_aspect
        pixels, degrees = math.hypot(*step), self.down and slope(step, self.down)
        return DiscFovea(pixels, pixels / self.disc.diameter, degrees)

    def transformed(self, transform: Transform) -> "Landmarks":
        return replace(
            self,
            field_width=self.field_width and self.field_width * transform.scale,
            window_width=self.window_width and self.window_width * transform.scale,
            disc=self.disc and self.disc.transformed(transform),
            fovea=self.fovea and self.fovea.transformed(transform),
            arch=self.arch and self.arch.transformed(transform),
            aperture=self.aperture and self.aperture.transformed(transform),
            down=self.down and transform.turned(self.down),
        )

    def on_pixels(self, aspect: float) -> "Landmarks":
        """Give the same landmarks on pixels as wide as now, and `aspect` times as high as wide."""
        if aspect == self.pixel_aspect:
            return self

        def moved(points: tuple[Point, ...]) -> tuple[Point, ...]:
            return stretched(points, self.pixel_aspect / aspect)

        disc, fovea, aperture = self.disc, self.fovea, self.aperture
        return replace(
            self,
            aperture=aperture and replace(aperture, y=moved(((aperture.x, aperture.y),))[0][1]),
            disc=disc and replace(disc, y=moved((disc.point,))[0][1], outline=moved(disc.outline)),
            fovea=fovea and replace(fovea, y=moved((fovea.point,))[0][1]),
            arch=self.arch and Arch(*map(moved, self.arch.halves)),
            pixel_aspect=aspect,
        )


def stretched(points: tuple[Point, ...], factor: float) -> tuple[Point, ...]:
    """Move points as a picture does that gets `factor` times as many rows."""
    return tuple((x, (y + 0.5) * factor - 0.5) for x, y in points)


def slope(step: Point, down: Point = (0, 1)) -> float:
    """By how many degrees a step falls below the level, whether it runs left or right."""
    (x, y), (a, b) = step, down
    return math.degrees(math.atan2(x * a + y * b, abs(x * b - y * a)))


def circle(centre: Point, radius: float, points: int = 48) -> tuple[Point, ...]:
    angles = (2 * math.pi * step / points for step in range(points))
    return tuple(
        (centre[0] + radius * math.cos(a), centre[1] + radius * math.sin(a)) for a in angles
    )
