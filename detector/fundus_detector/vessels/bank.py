"""The Gaussian derivative filter bank."""

from collections.abc import Iterable, Sequence
from functools import cache, cached_property

import cv2
import numpy as np

from fundus_detector.arrays import Array

SIGMAS = 1, 2, 4, 8, 16
ORDERS = (0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2)
"""Of the derivatives along x and y."""
_RESPONSES = "level", "gradient", "across", "along"
PER_PLANE = 1 + len(SIGMAS) * len(_RESPONSES)


def derivative(plane: Array, sigma: float, order: tuple[int, int]) -> Array:
    along_x, along_y = (_kernel(sigma, n) for n in order)
    return cv2.sepFilter2D(plane, cv2.CV_32F, along_x, along_y, borderType=cv2.BORDER_REFLECT)


@cache
def _kernel(sigma: float, order: int) -> Array:
    """Scaled by sigma to the order, so that responses at all scales compare."""
    t = np.arange(-int(4 * sigma), int(4 * sigma) + 1) / sigma
    gauss = np.exp(-(t**2) / 2) / np.exp(-(t**2) / 2).sum()
    return np.asarray(gauss * (1, t, t**2 - (gauss * t**2).sum())[order], np.float32)


def curvatures(xx: Array, xy: Array, yy: Array) -> tuple[Array, Array]:
    """The Hessian's eigenvalues, the larger first."""
    mean, spread = (xx + yy) / 2, cv2.magnitude((xx - yy) / 2, xy)
    return mean + spread, mean - spread


class _Scale:
    """The six derivatives at one scale, turned to the vessel's own direction.

    Turned so, a vessel looks the same whichever way it runs, and far fewer samples will do.
    """

    def __init__(self, plane: Array, sigma: float) -> None:
        self._plane, self._sigma = plane, sigma

    @cached_property
    def level(self) -> Array:
        return derivative(self._plane, self._sigma, (0, 0))

    @cached_property
    def gradient(self) -> Array:
        return cv2.magnitude(
            *(derivative(self._plane, self._sigma, order) for order in ORDERS[1:3])
        )

    @property
    def across(self) -> Array:
        """The larger curvature, which is high on a dark line."""
        return self._curvature[0]

    @property
    def along(self) -> Array:
        return self._curvature[1]

    @cached_property
    def _curvature(self) -> tuple[Array, Array]:
        return curvatures(*(derivative(self._plane, self._sigma, order) for order in ORDERS[3:]))


class Bank:
    """Features of every pixel of one or more colour planes, worked out when asked for."""

    def __init__(self, planes: Sequence[Array]) -> None:
        self._planes = planes
        self._scales = [[_Scale(plane, sigma) for sigma in SIGMAS] for plane in planes]

    def features(self, indices: Iterable[int], where: Array | tuple[Array, ...]) -> Array:
        """(pixels, features), at a mask or at rows and columns."""
        return np.column_stack([self._feature(index)[where] for index in indices])

    def ridgeness(self) -> Array:
        return cv2.max(self._scales[0][0].across, self._scales[0][1].across)

    def _feature(self, index: int) -> Array:
        plane, within = divmod(index, PER_PLANE)
        if within == 0:
            return self._planes[plane]
        scale, response = divmod(within - 1, len(_RESPONSES))
        return np.asarray(getattr(self._scales[plane][scale], _RESPONSES[response]))


def feature_name(index: int) -> str:
    scale, response = divmod(index % PER_PLANE - 1, len(_RESPONSES))
    return "intensity" if scale < 0 else f"{_RESPONSES[response]} at sigma {SIGMAS[scale]}"
