"""From the networks' maps to landmarks with a confidence."""

import json
import math
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from fundus_detector.arrays import Array, Pixels, Point
from fundus_detector.field import Field, centre_and_diameter
from fundus_detector.landmarks import RIGHT_WITHIN, Disc, Fovea, Side, circle
from fundus_detector.method import Findings, ModelError, read_model
from fundus_detector.network import maps
from fundus_detector.network.maps import logit, sigmoid
from fundus_detector.network.runtime import FROM_OVERVIEW, Networks, Survey
from fundus_detector.network.views import (
    DISC_WINDOW,
    MACULA_STRIDE,
    MACULA_WINDOW,
    OVERVIEW,
    OVERVIEW_STRIDE,
    SQUARE,
    cell_centres,
)

FILES = "locator.onnx", "refiner.onnx", "tracer.onnx", "network.json", "pinpointer.onnx"
"""Without the last, the fovea gets no second look."""
_PIT = 5
"""The second look is as sure as its heat within this radius, in the close-up's pixels."""


@dataclass(frozen=True)
class Clues:
    """What speaks for each answer. A logistic model of them gives its confidence."""

    disc: list[float]
    fovea: list[float]
    estimate: list[float]


@dataclass(frozen=True)
class Tuning:
    """The few numbers that are fitted after the networks, on photographs set aside."""

    weights: Clues
    disc_drop: float
    """How far below the outline's centre the training labels put the disc, in field widths."""
    outline_bias: float
    """Added to the mask's logits. It moves the outline most where the edge is least sure."""
    stretch: float = 0
    """The step to a fovea out of view falls short by this share, for each field width of it."""
    pull: float = 0
    """How far a sure second look draws the fovea from the first, as a share of their gap."""


class Network:
    """Works in the square of `views.cut_square`."""

    def __init__(self, folder: Path) -> None:
        names = FILES if (folder / FILES[-1]).exists() else FILES[:-1]
        self.model, contents = read_model("network", folder, *names)
        try:
            numbers = json.loads(contents.pop(FILES.index("network.json")))
            self.networks = Networks(*contents)
            self.tuning = Tuning(**numbers | {"weights": Clues(**numbers["weights"])})
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise ModelError(f"The network model in {folder} is damaged: {error}") from error

    def find(self, square: Pixels, field: Field, survey: Survey) -> tuple[Findings, Clues]:
        disc, disc_clues = self._disc(square, field, survey)
        fovea, fovea_clues = self._fovea(square, field, survey, disc)
        odds = survey.right_eye_odds
        if (both := min(disc.confidence, fovea.confidence)) > 0.5:
            odds += math.copysign(logit(both), disc.x - fovea.x)
        side = Side("R" if odds > 0 else "L", float(sigmoid(abs(odds))))
        x, y = (disc.point + stretched(survey.reach, self.tuning.stretch)).tolist()
        beyond = -field.depth((x, y))
        estimate_clues = [1, logit(side.confidence), math.hypot(*survey.reach) / SQUARE]
        if survey.fovea_in_view_odds < 0 and beyond > -RIGHT_WITHIN * field.width / 2:
            chance = float(sigmoid(np.dot(self.tuning.weights.estimate, estimate_clues)))
            fovea = Fovea(x, y, chance * disc.confidence, in_view=False)
        return Findings(disc, fovea, side), Clues(disc_clues, fovea_clues, estimate_clues)

    def _disc(self, square: Pixels, field: Field, survey: Survey) -> tuple[Disc, list[float]]:
        rough, mass = _rough(survey.disc_heat, field)
        window = DISC_WINDOW * min(max(survey.diameter, 0.06 * SQUARE), 0.4 * SQUARE)
        logits, to_square = self.networks.refiner(square, field, survey, rough, window)
        found = maps.outline(logits + self.tuning.outline_bias)
        if found:
            border, crispness = to_square.points(found[0]), found[1]
        else:
            border, crispness = np.array(circle(rough, survey.diameter / 2)), 0.3
        (x, y), diameter = centre_and_diameter(border)
        clues = [1, logit(mass), logit(crispness), math.log1p(math.dist(rough, (x, y)))]
        chance = sigmoid(np.dot(self.tuning.weights.disc, clues)) * sigmoid(
            survey.disc_in_view_odds
        )
        y += self.tuning.disc_drop * field.width
        points = tuple((a, b) for a, b in border.tolist())
        in_view = field.depth((x, y)) >= 0
        return Disc(x, y, float(chance), in_view, diameter, points, found is None), clues

    def _fovea(
        self, square: Pixels, field: Field, survey: Survey, disc: Disc
    ) -> tuple[Fovea, list[float]]:
        (x, y), mass = _rough(survey.fovea_heat, field)
        clues = [1, logit(mass)]
        # At the rim it may be in view or not, and is right either way if the disc points there.
        seen, astray = (
            sigmoid(survey.fovea_in_view_odds),
            math.dist((x, y), disc.point + survey.reach),
        )
        backing = disc.confidence * math.exp(-((astray / (RIGHT_WITHIN * SQUARE)) ** 4))
        chance = sigmoid(np.dot(self.tuning.weights.fovea, clues)) * (seen + (1 - seen) * backing)
        if min(disc.confidence, chance) > 0.5:
            x, y = self._pinpoint(square, field, survey, (x, y), math.dist(disc.point, (x, y)))
        return Fovea(x, y, float(chance), in_view=field.depth((x, y)) >= 0), clues

    def _pinpoint(
        self, square: Pixels, field: Field, survey: Survey, rough: Point, to_disc: float
    ) -> Point:
        """Where the pit does not show, the whole field says more than a close-up."""
        if not self.networks.pinpointer:
            return rough
        window = MACULA_WINDOW * max(to_disc, 0.2 * SQUARE)
        log_heat, to_square = self.networks.pinpointer(square, field, survey, rough, window)
        spot, mass = maps.peak(np.exp(log_heat), MACULA_STRIDE, _PIT)
        step = self.tuning.pull * mass * np.subtract(to_square(spot), rough)
        return rough[0] + float(step[0]), rough[1] + float(step[1])

    def explain(self, square: Pixels, survey: Survey) -> dict[str, Pixels]:
        pictures = {}
        for name, heat in (("disc-heat", survey.disc_heat), ("fovea-heat", survey.fovea_heat)):
            glow = cv2.convertScaleAbs(cv2.resize(np.sqrt(heat), (SQUARE, SQUARE)), alpha=500)
            colours = cv2.applyColorMap(glow, cv2.COLORMAP_VIRIDIS)[..., ::-1]
            pictures[name] = cv2.addWeighted(square, 0.5, colours, 0.5, 0)
        return pictures


def stretched(reach: Array, stretch: float) -> Array:
    return reach * (1 + stretch * math.hypot(*reach) / SQUARE)


def belief(heat: Array, point: Point, field: Field) -> float:
    """The chance that a landmark is not far from a point that another method has chosen."""
    cells, (x, y) = cell_centres(OVERVIEW, OVERVIEW_STRIDE), FROM_OVERVIEW.inverse(point)
    near = (
        np.hypot(cells - x, cells[:, None] - y)
        <= 1.5 * RIGHT_WITHIN * field.width / FROM_OVERVIEW.scale
    )
    return float(heat[near].sum())


def _rough(heat: Array, field: Field) -> tuple[Point, float]:
    radius = max(RIGHT_WITHIN * field.width, 16) / FROM_OVERVIEW.scale
    spot, mass = maps.peak(heat, OVERVIEW_STRIDE, radius)
    return FROM_OVERVIEW(spot), mass
