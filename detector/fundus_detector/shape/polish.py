"""A last step that the paper lacks. On so rough a cost, Powell leaves disc and fovea off."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter

from fundus_detector.shape.cost import SAY
from fundus_detector.shape.distribution import DISC, FOVEA
from fundus_detector.shape.fit import Fit, onto_fovea

_POINTS = [DISC, 2, 3, 4, 5]
_SHIFTS = np.arange(-16, 17, 4)
_SCALES = np.array([0.8, 0.9, 1, 1.1, 1.2])


def polished(fit: Fit) -> Fit:
    """With one more stage: the fovea sought afresh, and the disc shifted and scaled as a whole."""
    shape = fit.stages[-1].copy()
    shape[FOVEA] = (shape[FOVEA] + fit.stages[0][FOVEA]) / 2
    shape = onto_fovea(fit.cost, shape)
    shifts = np.stack(np.meshgrid(_SHIFTS, _SHIFTS), axis=-1)[:, :, None]
    tried = np.tile(shape, (len(_SCALES), *shifts.shape[:2], 1, 1))
    spokes = (shape[_POINTS] - shape[DISC]) * _SCALES[:, None, None, None, None]
    tried[..., _POINTS, :] = shape[DISC] + spokes + shifts
    shapes = tried.reshape(-1, *shape.shape)
    distances = (fit.cost.distances(shapes)[:, _POINTS] @ SAY[_POINTS]).reshape(tried.shape[:3])
    best = shapes[gaussian_filter(distances, 0.7, mode="nearest").argmin()]
    return replace(fit, stages=[*fit.stages, best])
