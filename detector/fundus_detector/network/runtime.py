"""Running the networks. A picture and its mirror image get the same answer."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from fundus_detector.arrays import Array, Pixels, Point
from fundus_detector.fan import Fan, unroll
from fundus_detector.field import Field
from fundus_detector.network.maps import peak, sigmoid
from fundus_detector.network.views import (
    ASSESSED,
    CLOSE_UP,
    FAN,
    FAN_STRIDE,
    FLAWS,
    MACULA,
    SKETCH,
    SQUARE,
    View,
    as_exposed,
    fan_view,
    standardise,
)
from fundus_detector.offline import onnxruntime
from fundus_detector.transform import Transform

_SHARP, _SURE_ODDS = 0.95, 4.0
_PEAK_RADIUS = 0.45
"""A landmark's heat is gathered within this share of the distance from disc to fovea."""


@dataclass(frozen=True, eq=False)
class Sighting:
    """What the scout sees in a view of any scale and turn. Odds are natural logs."""

    disc_heat: Array
    fovea_heat: Array
    disc_in_view_odds: float
    fovea_in_view_odds: float
    eye_odds: float
    """That the subject is an eye, inside or out."""
    retina_odds: float
    direction: Array
    """From disc to fovea, as the vessels run. It is shorter than 1 as far as it is unsure."""
    span: float
    """The distance from disc to fovea, as all the eye's sizes suggest."""

    @cached_property
    def pole(self) -> Array | None:
        """(2, 2): roughly where disc and fovea lie. None if neither is in view."""
        step, radius = self._step_by_vessels, _PEAK_RADIUS * self.span
        (disc, disc_mass), (fovea, fovea_mass) = (
            peak(heat, radius) for heat in (self.disc_heat, self.fovea_heat)
        )
        fovea_shows = self.fovea_in_view_odds > 0 and fovea_mass > 0.5
        if self.disc_in_view_odds > 0 and disc_mass > 0.3:
            fits = fovea_shows and math.dist(fovea, disc + step) < 0.7 * self.span
            return np.array([disc, fovea if fits else disc + step])
        return np.array([fovea - step, fovea]) if fovea_shows else None

    @property
    def step(self) -> Point:
        """The best guess at the step from disc to fovea."""
        x, y = (
            self._step_by_vessels if self.pole is None else self.pole[1] - self.pole[0]
        ).tolist()
        return x, y

    @property
    def _step_by_vessels(self) -> Array:
        angle = math.atan2(self.direction[1], self.direction[0])
        return np.array([self.span * math.cos(angle), self.span * math.sin(angle)])


@dataclass(frozen=True, eq=False)
class Survey:
    """What the locator sees in a level view of about 45°. Odds are natural logs."""

    disc_heat: Array
    fovea_heat: Array
    disc_in_view_odds: float
    fovea_in_view_odds: float
    right_eye_odds: float
    fundus_odds: float
    reach: Array
    """The step from the disc to the fovea, which holds for a fovea out of view too."""
    diameter: float


@dataclass(frozen=True)
class Assessment:
    """What the assessor makes of a view."""

    accepted: float
    """The chance that a grader would accept it."""
    clear: float
    """The chance that it is sharp and lit well enough round the landmarks."""
    flaw: str
    """The likeliest of `FLAWS`, if it is not."""


class CloseUp:
    """A network that takes a second look at one landmark."""

    def __init__(self, model: bytes, size: int) -> None:
        self._session, self._size = open_session(model), size

    def __call__(
        self, view: View, survey: Survey, centre: Point, side: float
    ) -> tuple[Array, Transform]:
        """Its map of what lies round a point, and the way back. It is always shown a left eye."""
        size = self._size
        to_square = Transform.window(centre, side, size)
        inside = view.field.transformed(to_square.inverse).mask(size, size)
        picture = standardise(to_square.resample(view.square, size, size), inside)
        ((found,),) = _look(self._session, picture, mirrored=survey.right_eye_odds > 0)
        return found, to_square


class Networks:
    """The networks of one model, ready to run."""

    def __init__(
        self,
        scout: bytes,
        locator: bytes,
        refiner: bytes,
        pinpointer: bytes,
        tracer: bytes,
        assessor: bytes,
    ) -> None:
        self._scout, self._locator, self._tracer = map(open_session, (scout, locator, tracer))
        self._assessor = open_session(assessor)
        self.refiner, self.pinpointer = CloseUp(refiner, CLOSE_UP), CloseUp(pinpointer, MACULA)

    def sight(self, view: View) -> Sighting:
        """Run the scout."""
        size = SKETCH, SKETCH
        inside = cv2.resize(view.overview_mask, size, interpolation=cv2.INTER_NEAREST_EXACT)
        picture = standardise(cv2.resize(view.overview, size), inside)
        heats, facts, sizes = _locate(self._scout, picture, (1, 1, 1, 1), _scout_doubts)
        disc_in, fovea_in, eye, retina = facts.tolist()
        span = float(np.exp(sizes[2]) * SQUARE)
        return Sighting(heats[0], heats[1], disc_in, fovea_in, eye, retina, sizes[:2], span)

    def survey(self, view: View) -> Survey:
        """Run the locator."""
        picture = standardise(view.overview, view.overview_mask)
        heats, facts, sizes = _locate(self._locator, picture, (1, 1, -1, 1), _locator_doubts)
        disc_in, fovea_in, right_eye, fundus = facts.tolist()
        reach, diameter = sizes[:2] * SQUARE, float(np.exp(sizes[2]) * SQUARE)
        return Survey(heats[0], heats[1], disc_in, fovea_in, right_eye, fundus, reach, diameter)

    def assess(self, view: View) -> Assessment:
        """Run the assessor."""
        size = ASSESSED, ASSESSED
        inside = cv2.resize(view.overview_mask, size, interpolation=cv2.INTER_NEAREST_EXACT)
        picture = as_exposed(cv2.resize(view.square, size), inside)
        shown = cv2.flip(picture, 1) if _left_is_brighter(picture) else picture
        ((logits,),) = self._assessor.run(None, {"pictures": shown[None]})
        accepted, _, _, clear = sigmoid(logits[:4]).tolist()
        return Assessment(accepted, clear, FLAWS[logits[4:].argmax()])

    def fans(self, square: Pixels, field: Field, fans: list[Fan]) -> tuple[Array, Array]:
        """For each half of the arch: the tracer's logits, and which of them lie in the field."""
        inside = field.mask(SQUARE, SQUARE)
        core, maps, seen = field.core.mask(SQUARE, SQUARE), [], []
        for grid in (fan.grid(FAN) for fan in fans):
            maps.append(_look(self._tracer, fan_view(square, inside, grid))[0])
            seen.append(unroll(core, grid[::FAN_STRIDE, ::FAN_STRIDE], cv2.INTER_NEAREST) > 0)
        return np.array(maps), np.array(seen)


def open_session(model: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # Photographs are spread over processes, which scales better than threads within one.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _look(
    session: onnxruntime.InferenceSession, picture: Array, *, mirrored: bool = False
) -> list[Array]:
    """The first output is a stack of maps, which is turned back to fit the picture."""
    shown = cv2.flip(picture, 1) if mirrored else picture
    maps, *others = (output[0] for output in session.run(None, {"pictures": shown[None]}))
    return [maps[..., ::-1] if mirrored else maps, *others]


def _locate(
    session: onnxruntime.InferenceSession,
    picture: Array,
    facts_in_mirror: tuple[int, ...],
    doubts: Callable[[Array, Array, Array], bool],
) -> list[Array]:
    """Heat maps, facts and sizes; if they leave a doubt, their mean with those in the mirror."""

    def look(*, mirrored: bool) -> list[Array]:
        maps, facts, sizes = _look(session, picture, mirrored=mirrored)
        if mirrored:
            return [np.exp(maps), facts * facts_in_mirror, sizes * [-1, 1, 1]]
        return [np.exp(maps), facts, sizes]

    mirrored = _left_is_brighter(picture)
    first = look(mirrored=mirrored)
    if not doubts(*first):
        return first
    return [(a + b) / 2 for a, b in zip(first, look(mirrored=not mirrored), strict=True)]


def _left_is_brighter(picture: Array) -> bool:
    """The brighter half is always shown on the right first, whichever way round it came."""
    left, right = (cv2.sumElems(half)[1] for half in np.hsplit(picture, 2))
    return left > right


def _scout_doubts(heats: Array, facts: Array, sizes: Array) -> bool:
    return bool(facts[[0, 2, 3]].min() < 2 or math.hypot(*sizes[:2]) < 0.8)


def _locator_doubts(heats: Array, facts: Array, sizes: Array) -> bool:
    spread = (
        odds > 0 and cv2.boxFilter(heat, -1, (3, 3), normalize=False).max() < _SHARP
        for heat, odds in zip(heats, facts, strict=False)
    )
    return bool(np.abs(facts).min() < _SURE_ODDS or any(spread))
