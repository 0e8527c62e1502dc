"""Labelled photographs, cut to the square that the networks work in."""

from dataclasses import dataclass, replace

import numpy as np

from fundus_detector.arrays import Array, Pixels
from fundus_detector.field import Field, find_field
from fundus_detector.labels import Label, Reader, read_mask
from fundus_detector.network.views import SQUARE, cut_square

UNKNOWN = np.full(2, np.nan)
_USUAL_DIAMETER = 78.0


@dataclass(frozen=True, eq=False)
class Example:
    label: Label
    square: Pixels
    field: Field
    disc: Array
    """The outline's centre; NaN if unknown or out of view."""
    fovea: Array
    disc_mask: Array | None
    """uint8, 255 on the disc; all 0 when no disc is in view."""

    @property
    def diameter(self) -> float:
        """NaN if unknown."""
        if self.disc_mask is None or not self.disc_mask.any():
            return np.nan
        return float(2 * np.sqrt(self.disc_mask.sum() / 255 / np.pi))

    @property
    def likely_diameter(self) -> float:
        return float(np.nan_to_num(self.diameter, nan=_USUAL_DIAMETER))

    @property
    def is_right_eye(self) -> float:
        """1, 0, or NaN if unknown. The disc lies right of the fovea in a right eye."""
        if np.isfinite(gap := self.disc[0] - self.fovea[0]):
            return float(gap > 0)
        return np.nan if self.label.side is None else float(self.label.side == "R")


def load_example(label: Label, read: Reader) -> Example:
    rgb = read(label.image)
    square, field, to_source = cut_square(rgb, find_field(rgb))
    disc, fovea = (
        UNKNOWN if point is None else np.array(to_source.inverse(point))
        for point in (label.disc, label.fovea)
    )
    mask = None
    if label.disc_mask:
        full = read_mask(label.disc_mask, read).astype(np.uint8) * 255
        mask = to_source.resample(full, SQUARE, SQUARE)
        disc = disc if mask.any() else UNKNOWN
    return Example(label, square, field, disc, fovea, mask)


def centre_discs(examples: list[Example]) -> tuple[list[Example], Array]:
    """Move disc points to where the outline's centre would be.

    The people who labelled a source may put the point off the centre, always the same way. That
    habit would not survive mirroring and turning, so it is measured and taken out. Also returns
    the largest such offset.
    """
    found: dict[str, list[Array]] = {}
    centres = [_centre_of(example) for example in examples]
    for example, centre in zip(examples, centres, strict=True):
        # A point that was worked out from the outline says nothing of anyone's habit.
        if np.linalg.norm(offset := example.disc - centre) > 0.3:
            found.setdefault(example.label.source, []).append(offset)
    offsets = {source: np.mean(rows, axis=0) for source, rows in found.items() if len(rows) >= 20}
    centred = [
        replace(example, disc=example.disc - offsets.get(example.label.source, 0))
        if np.isnan(centre).any()
        else replace(example, disc=centre)
        for example, centre in zip(examples, centres, strict=True)
    ]
    return centred, max(offsets.values(), key=np.linalg.norm, default=np.zeros(2))


def _centre_of(example: Example) -> Array:
    if example.disc_mask is None or not example.disc_mask.any():
        return UNKNOWN
    rows, columns = np.nonzero(example.disc_mask)
    weights = example.disc_mask[rows, columns]
    return np.array([np.average(columns, weights=weights), np.average(rows, weights=weights)])
