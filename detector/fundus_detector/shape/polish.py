"""A last step that the paper lacks. On so rough a cost, Powell leaves the disc some pixels off."""

import numpy as np
from scipy.ndimage import gaussian_filter

from fundus_detector.arrays import Array
from fundus_detector.shape.distribution import DISC
from fundus_detector.shape.fit import Fit

_POINTS, _SAY = [DISC, 2, 3, 4, 5], [2, 1, 1, 1, 1]
_SHIFTS = np.arange(-16, 17, 4)
_SCALES = np.array([0.8, 0.9, 1, 1.1, 1.2])


def polished(fit: Fit) -> Array:
    """The shape in the scene's pixels, with its disc shifted and scaled as a whole to fit best."""
    shape, shifts = fit.stages[-1], np.stack(np.meshgrid(_SHIFTS, _SHIFTS), axis=-1)[:, :, None]
    tried = np.tile(shape, (len(_SCALES), *shifts.shape[:2], 1, 1))
    spokes = (shape[_POINTS] - shape[DISC]) * _SCALES[:, None, None, None, None]
    tried[..., _POINTS, :] = shape[DISC] + spokes + shifts
    shapes = tried.reshape(-1, *shape.shape)
    distances = (fit.cost.distances(shapes)[:, _POINTS] @ _SAY).reshape(tried.shape[:3])
    return fit.cost.view.to_scene(shapes[gaussian_filter(distances, 0.7, mode="nearest").argmin()])
