"""From the tracer's maps to the two halves of the arch."""

import numpy as np

from fundus_detector import arch
from fundus_detector.arrays import Pixels
from fundus_detector.fan import both_fans, trace
from fundus_detector.field import Field
from fundus_detector.landmarks import Arch, Disc, Fovea
from fundus_detector.network.maps import sigmoid
from fundus_detector.network.runtime import Networks

_OUTSIDE = -4.0
_LEAST_ON_VEIN = 0.7
"""The mean chance of a vein along a half, for it to be given."""


def find_arch(networks: Networks, square: Pixels, field: Field, disc: Disc, fovea: Fovea) -> Arch:
    fans = both_fans(disc.point, fovea.point)
    maps, seen = networks.fans(square, field, fans)
    heat, veins = np.exp(maps[:, 0] - maps[:, 0].max(axis=1, keepdims=True)), sigmoid(maps[:, 1])
    scores = np.log(heat / heat.sum(axis=1, keepdims=True) + 1e-4) + np.log(veins + 0.01)
    lines, rows = trace(fans, np.where(seen, scores, _OUTSIDE), steepest=5, stiffness=0.05)
    halves = []
    for line, row, chances in zip(lines, rows, veins, strict=True):
        part = arch.span(line, disc, fovea.point, field)
        sure = chances[row, np.arange(len(row))][part].mean() >= _LEAST_ON_VEIN
        halves.append(arch.as_half(line[part]) if sure else ())
    return Arch(*halves)
