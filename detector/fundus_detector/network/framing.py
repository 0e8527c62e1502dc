"""Finding the posterior pole, so that the locator sees any eye as a level 45° camera would."""

import math
from typing import NamedTuple

from fundus_detector.arrays import Array, Pixels
from fundus_detector.field import Field
from fundus_detector.landmarks import WIDE_SPAN, slope
from fundus_detector.network.runtime import Networks, Sighting
from fundus_detector.network.views import SQUARE, USUAL_SPAN, View, cut_pole, cut_square
from fundus_detector.transform import UPRIGHT, Axes

_STEEPEST = 24
"""In degrees. The locator knows lines from disc to fovea that slope no more than this."""
_LEFT_AS_IT_IS = 20
"""A slope that an upright eye may have. A window is not turned for it."""
_SPANS_IN_A_WINDOW = 0.32, 0.44
_ROUNDS = 3


class Framing(NamedTuple):
    """The view to measure in, and what the scout sees there."""

    view: View
    sighting: Sighting
    is_window: bool = False
    """Whether the field is wide, so that the view holds only its posterior pole."""

    @property
    def suits_locator(self) -> bool:
        """Whether the view has the scale and the direction that the locator was taught."""
        least, most = _SPANS_IN_A_WINDOW if self.is_window else (WIDE_SPAN, math.inf)
        step = self.sighting.step
        is_level = self.sighting.pole is None or abs(slope(step)) <= _STEEPEST
        return is_level and least <= math.hypot(*step) / SQUARE <= most


def frame(networks: Networks, rgb: Pixels, field: Field, whole: View) -> Framing:
    """Choose the view to measure in. For a usual photograph it is `whole`.

    Any other is turned or cut by the scout's word, and shown to the scout again, which sees more
    in a better view.
    """
    framing = Framing(whole, networks.sight(whole))
    for _ in range(_ROUNDS):
        if framing.suits_locator or (pole := framing.sighting.pole) is None:
            break
        disc, fovea = framing.view.to_source.points(pole)
        span, axes = math.dist(disc, fovea), _levelling(fovea - disc)
        view = cut_square(rgb, field, axes=axes)
        if is_window := span < WIDE_SPAN * SQUARE * view.to_source.scale:
            x, y = (disc + 2 * fovea) / 3
            if field.depth((x, y)) < -span:
                break
            view = cut_pole(rgb, field, (x, y), span / USUAL_SPAN, axes)
        framing = Framing(view, networks.sight(view), is_window)
    return framing


def _levelling(step: Array) -> Axes:
    """The axes of a view in which a step is level, after a quarter turn at most."""
    if abs(slope(tuple(step))) < _LEFT_AS_IT_IS:
        return UPRIGHT
    x, y = (step / math.copysign(math.hypot(*step), step[0])).tolist()
    return (x, y), (-y, x)
