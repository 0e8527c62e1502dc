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
from fundus_detector.network.framing import Framing
from fundus_detector.network.maps import logit, sigmoid
from fundus_detector.network.runtime import Networks, Survey
from fundus_detector.network.views import CLOSE_UP, DISC_WINDOW, MACULA, MACULA_WINDOW, SQUARE, View
from fundus_detector.transform import Transform

NETWORKS = "scout", "locator", "refiner", "pinpointer", "tracer", "assessor"
TUNING_FILE = "network.json"
FILES = *(f"{name}.onnx" for name in NETWORKS), TUNING_FILE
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
    outline_bias: float
    """Added to the mask's logits. It moves the outline most where the edge is least sure."""
    stretch: float
    """The step to a fovea out of view falls short by this share, for each field width of it."""
    pull: float
    """How far a sure second look draws the fovea from the first, as a share of their gap."""


class Network:
    """The default method. It measures in the square of a `Framing`."""

    def __init__(self, folder: Path) -> None:
        self.model, (*graphs, tuning) = read_model("network", folder, *FILES)
        try:
            self.networks, numbers = Networks(*graphs), json.loads(tuning)
            self.tuning = Tuning(**numbers | {"weights": Clues(**numbers["weights"])})
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise ModelError(f"The network model in {folder} is damaged: {error}") from error

    def find(self, framing: Framing, survey: Survey) -> tuple[Findings, Clues]:
        """The best disc, fovea and side, however unsure, and the clues to their confidence."""
        field = framing.view.field
        disc, disc_clues = self._disc(framing, survey)
        fovea, fovea_clues = self._fovea(framing, survey, disc)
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

    def _disc(self, framing: Framing, survey: Survey) -> tuple[Disc, list[float]]:
        view, sighting = framing.view, framing.sighting
        rough, mass = maps.peak(survey.disc_heat, _near_enough(view.field))
        window = DISC_WINDOW * min(max(survey.diameter, 0.06 * SQUARE), 0.4 * SQUARE)
        logits, to_square = self.networks.refiner(view, survey, rough, window)
        # Beyond the field's edge every logit is unsure, and the bias would swell the outline.
        cells = Transform.reduction(CLOSE_UP / len(logits)).then(to_square)
        inside = view.field.transformed(cells.inverse).mask(*logits.shape) > 0
        found = maps.outline(logits + np.float32(self.tuning.outline_bias) * inside)
        if found:
            border, crispness = to_square.points(found[0]), found[1]
        else:
            border, crispness = np.array(circle(rough, survey.diameter / 2)), 0.3
        (x, y), diameter = centre_and_diameter(border)
        scouted = belief(sighting.disc_heat, (x, y), view.field) * sigmoid(
            sighting.disc_in_view_odds
        )
        moved = math.log1p(math.dist(rough, (x, y)))
        clues = [1, logit(mass), logit(crispness), moved, logit(float(scouted))]
        chance = sigmoid(np.dot(self.tuning.weights.disc, clues)) * sigmoid(
            survey.disc_in_view_odds
        )
        points = tuple((a, b) for a, b in border.tolist())
        in_view = view.field.depth((x, y)) >= 0
        return Disc(x, y, float(chance), in_view, diameter, points, found is None), clues

    def _fovea(self, framing: Framing, survey: Survey, disc: Disc) -> tuple[Fovea, list[float]]:
        view = framing.view
        (x, y), mass = maps.peak(survey.fovea_heat, _near_enough(view.field))
        clues = [1, logit(mass), logit(belief(framing.sighting.fovea_heat, (x, y), view.field))]
        # At the rim it may be in view or not, and is right either way if the disc points there.
        seen = sigmoid(survey.fovea_in_view_odds)
        astray = math.dist((x, y), disc.point + survey.reach)
        backing = disc.confidence * math.exp(-((astray / (RIGHT_WITHIN * SQUARE)) ** 4))
        chance = sigmoid(np.dot(self.tuning.weights.fovea, clues)) * (seen + (1 - seen) * backing)
        if min(disc.confidence, chance) > 0.5:
            x, y = self._pinpoint(view, survey, (x, y), math.dist(disc.point, (x, y)))
        return Fovea(x, y, float(chance), in_view=view.field.depth((x, y)) >= 0), clues

    def _pinpoint(self, view: View, survey: Survey, rough: Point, to_disc: float) -> Point:
        """Refine the fovea with the close-up network.

        It moves only a part of the way: where the pit does not show, the whole field says more.
        """
        window = MACULA_WINDOW * max(to_disc, 0.2 * SQUARE)
        log_heat, to_square = self.networks.pinpointer(view, survey, rough, window)
        spot, mass = maps.peak(np.exp(log_heat), _PIT, MACULA)
        step = self.tuning.pull * mass * np.subtract(to_square(spot), rough)
        return rough[0] + float(step[0]), rough[1] + float(step[1])


def explain(view: View, survey: Survey) -> dict[str, Pixels]:
    """The locator's heat maps, drawn on the view."""
    pictures = {}
    for name, heat in (("disc-heat", survey.disc_heat), ("fovea-heat", survey.fovea_heat)):
        glow = cv2.convertScaleAbs(cv2.resize(np.sqrt(heat), (SQUARE, SQUARE)), alpha=500)
        colours = cv2.applyColorMap(glow, cv2.COLORMAP_VIRIDIS)[..., ::-1]
        pictures[name] = cv2.addWeighted(view.square, 0.5, colours, 0.5, 0)
    return pictures


def stretched(reach: Array, stretch: float) -> Array:
    """The step to a fovea out of view, lengthened by `Tuning.stretch`."""
    return reach * (1 + stretch * math.hypot(*reach) / SQUARE)


def belief(heat: Array, point: Point, field: Field) -> float:
    """The chance, by a heat map, that a landmark is not far from a point found in another way."""
    return maps.heat_near(heat, point, 1.5 * _near_enough(field))


def _near_enough(field: Field) -> float:
    return max(RIGHT_WITHIN * field.width, 16)
