"""From the tracer's maps to the two halves of the arch."""

import cv2
import numpy as np

from fundus_detector import arch
from fundus_detector.arrays import Pixels
from fundus_detector.fan import both_fans, trace
from fundus_detector.field import Field
from fundus_detector.landmarks import Arch, Disc, Fovea
from fundus_detector.network.maps import sigmoid
from fundus_detector.network.runtime import Networks

_OUTSIDE = -4.0
"""The score of a place outside the field."""
_LEAST_ON_VEIN = 0.7
"""The mean chance of a vein along a half, for it to be given."""


def find_arch(networks: Networks, square: Pixels, field: Field, disc: Disc, fovea: Fovea) -> Arch:
    """Trace the two temporal veins from the disc, each for as long as it can be followed."""
    fans, field = both_fans(disc.point, fovea.point), _lit_part(square, field)
    maps, seen = networks.fans(square, field, fans)
    heat, veins = np.exp(maps[:, 0] - maps[:, 0].max(axis=1, keepdims=True)), sigmoid(maps[:, 1])
    scores = np.log(heat / heat.sum(axis=1, keepdims=True) + 1e-4) + 2 * np.log(veins + 0.01)
    lines, rows = trace(fans, np.where(seen, scores, _OUTSIDE), steepest=5, stiffness=0.15)
    halves = []
    for line, row, chances in zip(lines, rows, veins, strict=True):
        part = arch.span(line, disc, fovea.point, field)
        on_vein = chances[row, np.arange(len(row))][part]
        halves.append(arch.trusted_half(line[part], on_vein, disc, fovea.point, _LEAST_ON_VEIN))
    return Arch(*halves)


def _lit_part(square: Pixels, field: Field) -> Field:
    """The field without the black that it holds where the aperture is no true circle.

    The edge of that black looks like a vein, and would draw the line away from the real one.
    """
    red = cv2.extractChannel(square, 0) & field.mask(*square.shape[1::-1])
    lit = cv2.compare(red, np.array([0.15 * cv2.mean(red, red)[0]]), cv2.CMP_GT)
    outlines, _ = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not outlines:
        return field
    hull = cv2.convexHull(max(outlines, key=cv2.contourArea))
    return Field(hull.reshape(-1, 2).astype(np.float64))
