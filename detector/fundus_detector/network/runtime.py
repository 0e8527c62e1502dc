"""Running the networks. A picture and its mirror image get the same answer."""

from dataclasses import dataclass

import cv2
import numpy as np

from fundus_detector.arrays import Array, Pixels, Point
from fundus_detector.fan import Fan, unroll
from fundus_detector.field import Field
from fundus_detector.network.views import (
    CLOSE_UP,
    FAN,
    FAN_STRIDE,
    MACULA,
    OVERVIEW,
    SQUARE,
    fan_view,
    halved,
    standardise,
)
from fundus_detector.offline import onnxruntime
from fundus_detector.transform import Transform

FROM_OVERVIEW = Transform.reduction(SQUARE / OVERVIEW)
_SHARP, _SURE_ODDS = 0.95, 4.0


@dataclass(frozen=True, eq=False)
class Survey:
    """What the locator sees in the whole field. Odds are natural logs."""

    disc_heat: Array
    fovea_heat: Array
    disc_in_view_odds: float
    fovea_in_view_odds: float
    right_eye_odds: float
    fundus_odds: float
    reach: Array
    """The step from the disc to the fovea, which holds for a fovea out of view too."""
    diameter: float


class CloseUp:
    """A network that takes a second look at one landmark."""

    def __init__(self, model: bytes, size: int) -> None:
        self._session, self._size = open_session(model), size

    def __call__(
        self, square: Pixels, field: Field, survey: Survey, centre: Point, side: float
    ) -> tuple[Array, Transform]:
        """Its map of what lies round a point, and the way back. It is always shown a left eye."""
        size = self._size
        to_square = Transform.window(centre, side, size)
        inside = field.transformed(to_square.inverse).mask(size, size)
        picture = standardise(to_square.resample(square, size, size), inside)
        ((found,),) = _look(self._session, picture, mirrored=survey.right_eye_odds > 0)
        return found, to_square


class Networks:
    def __init__(
        self, locator: bytes, refiner: bytes, tracer: bytes, pinpointer: bytes | None = None
    ) -> None:
        self._locator, self._tracer = open_session(locator), open_session(tracer)
        self.refiner = CloseUp(refiner, CLOSE_UP)
        self.pinpointer = None if pinpointer is None else CloseUp(pinpointer, MACULA)

    def survey(self, square: Pixels, field: Field) -> Survey:
        inside = field.transformed(FROM_OVERVIEW.inverse).mask(OVERVIEW, OVERVIEW)
        picture = standardise(halved(square), inside)
        # The brighter half is always shown on the right first, whichever way round it came.
        left, right = (cv2.sumElems(half)[1] for half in np.hsplit(picture, 2))
        heats, facts, size = look = self._locate(picture, mirrored=left > right)
        if _in_doubt(heats, facts):
            other = self._locate(picture, mirrored=left <= right)
            heats, facts, size = ((a + b) / 2 for a, b in zip(look, other, strict=True))
        disc_in, fovea_in, right_eye, fundus = facts.tolist()
        reach, diameter = size[:2] * SQUARE, float(np.exp(size[2]) * SQUARE)
        return Survey(heats[0], heats[1], disc_in, fovea_in, right_eye, fundus, reach, diameter)

    def _locate(self, picture: Array, *, mirrored: bool) -> tuple[Array, Array, Array]:
        maps, facts, sizes = _look(self._locator, picture, mirrored=mirrored)
        if mirrored:
            return np.exp(maps), facts * [1, 1, -1, 1], sizes * [-1, 1, 1]
        return np.exp(maps), facts, sizes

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


def _in_doubt(heats: Array, facts: Array) -> bool:
    """Whether a second look, in the mirror, may change anything."""
    spread = (
        odds > 0 and cv2.boxFilter(heat, -1, (3, 3), normalize=False).max() < _SHARP
        for heat, odds in zip(heats, facts, strict=False)
    )
    return bool(np.abs(facts).min() < _SURE_ODDS or any(spread))
