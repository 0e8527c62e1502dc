"""The disc as a mask of the photograph's size."""

from dataclasses import dataclass

import cv2
import numpy as np

from fundus_detector.arrays import Array
from fundus_detector.field import fill
from fundus_detector.landmarks import Landmarks
from fundus_detector.overlay import sixteenths

MASK_MARGIN = 0.05
"""In disc diameters: the least that covers the disc. `docs/model.md` has the measurement."""
_ESTIMATE_MARGIN = 0.15
"""Added round a circle that only stands in for the outline."""


@dataclass(frozen=True, eq=False)
class Mask:
    """The disc's mask. Only the rows round the disc are held, which spares 12 MB a photograph."""

    height: int
    top: int
    """The first row of `band`: a multiple of 8, so that it starts on a byte."""
    band: Array

    def pixels(self) -> Array:
        """Give the whole mask as (height, width) uint8, 255 on the disc."""
        whole = np.zeros((self.height, self.band.shape[1]), np.uint8)
        whole[self.top : self.top + len(self.band)] = self.band
        return whole

    def bits(self) -> bytes:
        """Pack eight pixels to a byte, the first in its lowest bit, with no gap between rows."""
        width, packed = self.band.shape[1], np.packbits(self.band, bitorder="little").tobytes()
        return (bytes(self.top * width // 8) + packed).ljust(-(-self.height * width // 8), b"\0")


def disc_mask(
    landmarks: Landmarks, width: int, height: int, margin: float = MASK_MARGIN
) -> Mask | None:
    """Fill the disc's outline and a margin. Empty if it is out of view; None if it is unknown."""
    disc = landmarks.disc
    if disc is None:
        return (
            Mask(height, 0, np.zeros((1, width), np.uint8)) if landmarks.disc_out_of_view else None
        )
    growth = (margin + _ESTIMATE_MARGIN * disc.outline_estimated) * disc.diameter
    outline, aspect = np.array(disc.outline), landmarks.pixel_aspect
    reach = growth / aspect + 2
    ends = outline[:, 1].min() - reach, outline[:, 1].max() + reach
    first, last = np.clip(ends, 0, height - 1).astype(int).tolist()
    top = first - first % 8
    # It is drawn on square pixels, so that the margin is as wide all round.
    outline[:, 1] = (outline[:, 1] - top + 0.5) * aspect - 0.5
    rows = ((np.arange(last + 1 - top) + 0.5) * aspect).astype(int)
    band = fill(outline, width, rows[-1] + 1)
    if growth >= 1:
        cv2.polylines(band, [sixteenths(outline)], True, (255,), round(2 * growth), shift=4)
    return Mask(height, top, band if aspect == 1 else band[rows])
