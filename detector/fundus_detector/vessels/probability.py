"""How likely each pixel is to lie in a vessel, by its nearest neighbours."""

from dataclasses import dataclass

import cv2
import numpy as np

from fundus_detector.arrays import Array
from fundus_detector.neighbours import Neighbours
from fundus_detector.vessels.bank import Bank, derivative
from fundus_detector.vessels.prepare import Prepared, background

GREEN = (1,)
RIDGE_SHARE = 0.4
"""Only this share of the field, the most like a dark line, is put to the classifier."""
_EXUDATE = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (11, 11))


def vessel_planes(prepared: Prepared, channels: tuple[int, ...]) -> list[Array]:
    """Each is scaled by its fine contrast, so that hazy and crisp photographs look alike."""
    planes = []
    for channel in channels:
        plane = prepared.plane(channel)
        fine = np.abs(derivative(plane, 1.5, (0, 0)) - derivative(plane, 4, (0, 0)))
        contrast = (fine[prepared.inside].mean() + background(fine, 40)) / 2
        planes.append(without_exudates(plane, prepared.inside) / np.maximum(contrast, 1e-3))
    return planes


def without_exudates(plane: Array, inside: Array) -> Array:
    """Cut small bright spots down to the retina's grain. The gaps between them pass for vessels."""
    opened = cv2.morphologyEx(cv2.GaussianBlur(plane, (0, 0), 0.7), cv2.MORPH_OPEN, _EXUDATE)
    floor = cv2.GaussianBlur(opened, (0, 0), 2)
    return np.asarray(np.minimum(plane, floor + 4 * np.median((plane - floor)[inside][::7])))


def ridge_pixels(bank: Bank, inside: Array) -> Array:
    """A mask of the pixels that may be vessel."""
    ridgeness = bank.ridgeness()
    return np.asarray(inside & (ridgeness > np.quantile(ridgeness[inside][::7], 1 - RIDGE_SHARE)))


@dataclass(frozen=True)
class VesselClassifier:
    neighbours: Neighbours
    channels: tuple[int, ...] = GREEN
    """The colours whose features it sees. The first one picks the ridge pixels."""

    def __call__(self, prepared: Prepared) -> Array:
        """(rows, columns), float32, from 0 to 1; 0 outside the field."""
        bank = Bank(vessel_planes(prepared, self.channels))
        ridges = ridge_pixels(bank, prepared.inside)
        probability = np.zeros(ridges.shape, np.float32)
        probability[ridges] = self.neighbours.predict_chosen(
            bank.features(self.neighbours.chosen, ridges)
        )
        # A vessel's edge is no ridge; a slight blur lets its middle speak for it.
        near, far = (cv2.GaussianBlur(probability, (0, 0), sigma) for sigma in (0.6, 2))
        return np.asarray(cv2.addWeighted(near, 0.85, far, 0.15, 0) * prepared.inside)
