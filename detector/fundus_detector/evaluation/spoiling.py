"""Making a good photograph worse in known ways, to see whether a method notices."""

import math

import cv2
import numpy as np

from fundus_detector.arrays import Array, Pixels, Point
from fundus_detector.field import Field
from fundus_detector.landmarks import Fault
from fundus_detector.transform import Transform

STEPS = 6
"""At the last one nothing shows."""


def spoil(rgb: Pixels, field: Field, fault: Fault, step: int) -> Pixels:
    """Darken, wash out or blur, by a step from 1 to `STEPS`. The aperture stays sharp and black."""
    inside = (field.mask(rgb.shape[1], rgb.shape[0]) > 0)[..., None]
    kept = 0.42**step
    if fault is Fault.TOO_DARK:
        spoilt = rgb * kept
    elif fault is Fault.TOO_BRIGHT:
        spoilt = 255 - (255 - rgb) * kept
    else:
        # Blurring the mask too, and dividing by it, keeps the surround from bleeding in.
        layers, size = np.dstack([rgb * inside, inside]).astype(np.float32), rgb.shape[1::-1]
        sigma = field.width * 0.002 * 2**step
        shrink = max(1, int(sigma / 3))
        small = cv2.resize(layers, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
        blurred = cv2.resize(cv2.GaussianBlur(small, (0, 0), sigma / shrink), size)
        spoilt = blurred[..., :3] / np.maximum(blurred[..., 3:], 1e-3)
    return np.asarray(np.rint(spoilt * inside).clip(0, 255), np.uint8)


def cut_away(
    rgb: Pixels, field: Field, away: Point, kept: Point, gap: float = 0.12
) -> Pixels | None:
    """Narrow the field to a circle that holds one point, with the other outside it.

    The circle is 0.6 field widths across, and `gap` short of the other. None if there is no room.
    """
    radius, margin = 0.3 * field.width, 0.12 * field.width
    towards = np.subtract(kept, away) / np.linalg.norm(np.subtract(kept, away))
    centre = away + towards * (radius + gap * field.width)
    if np.linalg.norm(centre - kept) > radius - margin / 2 or field.depth(tuple(centre)) < margin:
        return None
    return narrowed(rgb, centre, radius)


def cut_disc(
    rgb: Pixels, field: Field, disc: Point, diameter: float, lost: float = 1 / 3
) -> Pixels:
    """Move the field's edge inwards until it takes this share of the disc's width."""
    inward = np.subtract(field.centre, disc) + np.array([1e-6, 0])
    radius = field.width / 2
    reach = radius - (0.5 - lost) * diameter
    return narrowed(rgb, disc + inward / np.linalg.norm(inward) * reach, radius)


def turn(rgb: Pixels, degrees: float) -> tuple[Pixels, Transform]:
    """The picture turned about its middle, in a frame that holds it all, and the way back."""
    (rows, columns), angle = rgb.shape[:2], math.radians(degrees)
    cosine, sine = math.cos(angle), math.sin(angle)
    size = math.ceil(max(rows, columns) * (abs(cosine) + abs(sine)))
    middle = (columns - 1) / 2, (rows - 1) / 2
    back = Transform.window(middle, size, size, ((cosine, sine), (-sine, cosine)))
    return back.resample(rgb, size, size), back


def narrowed(rgb: Pixels, centre: Array, radius: float) -> Pixels:
    """The picture through a round aperture."""
    aperture = np.zeros(rgb.shape[:2], np.uint8)
    cv2.circle(aperture, np.rint(centre).astype(int).tolist(), round(radius), (255,), -1)
    return cv2.copyTo(rgb, aperture)
