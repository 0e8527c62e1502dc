"""Plain measures of a field's light, colour and detail, and the faults that they point to."""

from dataclasses import dataclass

import cv2
import numpy as np

from fundus_detector.landmarks import Fault
from fundus_detector.network.views import View


@dataclass(frozen=True)
class Exposure:
    """A field's mean light, colour and detail, in levels of 255."""

    red: float
    green: float
    blue: float
    colour: float
    """Mean gap between a pixel's strongest and weakest channel."""
    detail: float
    """Mean contrast at the scale of the large vessels."""

    @property
    def brightness(self) -> float:
        return max(self.red, self.green, self.blue)

    @property
    def is_grey(self) -> bool:
        """Whether it shows something, and all without colour."""
        return self.colour < 1.5 and self.detail > 0.5

    @property
    def is_false_colour(self) -> bool:
        """Whether red is too weak for a retina. Two lasers give no blue, and a green cast."""
        is_two_laser = self.blue < 0.15 * self.green
        return self.red + 10 < (0.35 if is_two_laser else 0.6) * self.brightness

    @property
    def has_colour_of_eye(self) -> bool:
        """Whether it is reddish, or else as black or white as a failed flash leaves it."""
        return self.red > self.blue + 10 or not 15 <= self.brightness < 250

    @property
    def is_blank(self) -> bool:
        """Whether too little shows for any answer to be more than a guess."""
        return self.detail < 0.12

    @property
    def is_sharp(self) -> bool:
        """Whether so much shows that nobody would call it out of focus."""
        return self.detail > 1.1

    @property
    def is_well_lit(self) -> bool:
        """Whether it is neither too dark nor too bright."""
        return self.fault in (None, Fault.OUT_OF_FOCUS)

    @property
    def fault(self) -> Fault | None:
        """What is plainly wrong with it, if anything."""
        blurred = self.detail < 0.008 * self.green
        # A dim photograph can be read if it is sharp, so there the blur is what to mend.
        if self.brightness < (30 if blurred else 60):
            return Fault.TOO_DARK
        if self.green > 165:
            return Fault.TOO_BRIGHT
        if blurred or self.is_blank:
            return Fault.OUT_OF_FOCUS
        return None


def measure_exposure(view: View) -> Exposure:
    """Measure the view's field, without its rim."""
    rgb = view.overview
    core = cv2.erode(view.overview_mask, np.ones((25, 25), np.uint8), borderValue=(0,))
    red, green, blue = cv2.split(rgb)
    spread = cv2.max(cv2.max(red, green), blue) - cv2.min(cv2.min(red, green), blue)
    plane = cv2.addWeighted(red, 0.3, green, 0.7, 0, dtype=cv2.CV_32F)
    detail = cv2.absdiff(cv2.GaussianBlur(plane, (0, 0), 0.8), cv2.GaussianBlur(plane, (0, 0), 2.5))
    r, g, b, _ = cv2.mean(rgb, core)
    return Exposure(r, g, b, cv2.mean(spread, core)[0], cv2.mean(detail, core)[0])
