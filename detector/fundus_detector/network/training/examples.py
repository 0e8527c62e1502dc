"""Labelled photographs, cut to the square that the networks work in."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fundus_detector.arrays import Array, Pixels
from fundus_detector.field import Field, find_field
from fundus_detector.habits import mask_centre
from fundus_detector.labels import Label, Reader, read_mask
from fundus_detector.landmarks import WIDE_SPAN
from fundus_detector.network.views import SQUARE, USUAL_SPAN, cut_pole, cut_square
from fundus_detector.transform import UPRIGHT

UNKNOWN = np.full(2, np.nan)
_USUAL_DIAMETER = 78.0
_USUAL_DISTANCE = 2.5
"""From disc to fovea, in disc diameters."""


@dataclass(frozen=True, eq=False)
class Example:
    """A labelled photograph as a square. Lengths are in its pixels."""

    label: Label
    square: Pixels
    field: Field
    disc: Array
    """The outline's centre; NaN if unknown or out of view."""
    fovea: Array
    disc_mask: Array | None
    """uint8, 255 on the disc; all 0 when no disc is in view."""

    @cached_property
    def diameter(self) -> float:
        """NaN if unknown."""
        if self.disc_mask is None or not self.disc_mask.any():
            return np.nan
        return float(2 * np.sqrt(self.disc_mask.sum() / 255 / np.pi))

    @property
    def likely_diameter(self) -> float:
        """The disc's diameter, or a guess at it."""
        by_span = np.fmin(math.dist(self.disc, self.fovea) / _USUAL_DISTANCE, _USUAL_DIAMETER)
        return self.diameter if math.isfinite(self.diameter) else float(by_span)

    @property
    def likely_span(self) -> float:
        """The distance from disc to fovea, or a guess at it."""
        span = math.dist(self.disc, self.fovea)
        return span if math.isfinite(span) else _USUAL_DISTANCE * self.likely_diameter

    @property
    def is_right_eye(self) -> float:
        """1, 0, or NaN if unknown. The disc lies right of the fovea in a right eye."""
        if np.isfinite(gap := self.disc[0] - self.fovea[0]):
            return float(gap > 0)
        return np.nan if self.label.side is None else float(self.label.side == "R")


def load_example(label: Label, read: Reader, *, pole_only: bool = False) -> Example:
    """The whole field; or with `pole_only`, of a wide field a window that has room to aim in."""
    rgb = read(label.image)
    whole = find_field(rgb)
    view = cut_square(rgb, whole)
    if pole_only and label.disc and label.fovea and is_wide(label, whole):
        x, y = np.average([label.disc, label.fovea], axis=0, weights=[1, 2])
        side = math.dist(label.disc, label.fovea) / USUAL_SPAN
        view = cut_pole(rgb, whole, (x, y), side, UPRIGHT)
    to_source = view.to_source
    disc, fovea = (
        UNKNOWN if point is None else np.array(to_source.inverse(point))
        for point in (label.disc, label.fovea)
    )
    mask = np.zeros((SQUARE, SQUARE), np.uint8) if label.disc_out_of_view else None
    if label.disc_mask:
        full = read_mask(label.disc_mask, read).astype(np.uint8) * 255
        mask = to_source.resample(full, SQUARE, SQUARE)
        disc = to_source.inverse.points(mask_centre(full))
    return Example(label, view.square, view.field, disc, fovea, mask)


def is_wide(label: Label, field: Field) -> bool:
    """Whether the labelled disc and fovea lie closer, for the field's width, than at 60°."""
    disc, fovea = label.disc, label.fovea
    return bool(disc and fovea and math.dist(disc, fovea) < WIDE_SPAN * field.width)
