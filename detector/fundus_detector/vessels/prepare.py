"""Bringing a photograph to a standard field (Niemeijer et al. 2009, section 3.1)."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from fundus_detector.arrays import Array, Pixels
from fundus_detector.field import Field
from fundus_detector.transform import Transform

BACKGROUND_SIGMA = 70
_RIM = 5
"""The outermost pixels of a field are dimmed by its aperture, and are not trusted."""
_SLIVER = 20


@dataclass(frozen=True, eq=False)
class Prepared:
    rgb: Pixels
    """Scaled, and mirrored outwards at the field's edge."""
    inside: Array
    """(rows, columns), bool."""
    to_source: Transform

    def plane(self, channel: int) -> Array:
        """One colour less its background, float32, with a typical deviation of 1 in the field."""
        level = self.rgb[..., channel].astype(np.float32)
        level -= background(level)
        return np.asarray(level / max(np.abs(level[self.inside]).mean(), 0.5), np.float32)


def prepare(rgb: Pixels, field: Field, field_width: int) -> Prepared:
    left, top = field.border.min(axis=0)
    to_source = Transform.reduction(field.width / field_width, left, top)
    size = field_width, max(1, round(field.height / to_source.scale))
    mask = field.transformed(to_source.inverse).mask(*size)
    scaled = to_source.resample(rgb, *size)
    # An aperture is seldom a true circle, and a black sliver at the rim would pass for a vessel.
    light = cv2.max(scaled[..., 0], scaled[..., 1])
    mask[(light < 0.3 * np.median(light[mask > 0])) & (_depth(mask) < _SLIVER)] = 0
    inside = _depth(mask) > _RIM
    return Prepared(mirror_outside(scaled, inside), inside, to_source)


def _depth(mask: Array) -> Array:
    return cv2.distanceTransform(np.pad(mask, 1), cv2.DIST_L2, 3)[1:-1, 1:-1]


def mirror_outside(picture: Array, inside: Array) -> Array:
    """Give each outside pixel the value as far inside, through the nearest point of the edge."""
    nearest = ndimage.distance_transform_edt(~inside, return_distances=False, return_indices=True)
    rows, columns = (2 * nearest - np.indices(inside.shape, np.int32)).astype(np.float32)
    return cv2.remap(picture, columns, rows, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REFLECT)


def background(plane: Array, sigma: float = BACKGROUND_SIGMA) -> Array:
    """A wide Gaussian blur, worked out on a smaller copy, where it is all but the same."""
    height, width = plane.shape
    small = cv2.resize(
        plane, (max(1, width // 6), max(1, height // 6)), interpolation=cv2.INTER_AREA
    )
    blurred = cv2.GaussianBlur(small, (0, 0), sigma / 6, borderType=cv2.BORDER_REFLECT)
    return cv2.resize(blurred, (width, height))
