"""From the search to landmarks, and pictures of its steps."""

from pathlib import Path

import cv2
import numpy as np

from fundus_detector.arrays import Array, Pixels
from fundus_detector.chances import chances
from fundus_detector.field import Field
from fundus_detector.landmarks import Disc, Fovea, Side
from fundus_detector.method import Findings
from fundus_detector.overlay import grey
from fundus_detector.regression.confidence import clues
from fundus_detector.regression.model import load_model
from fundus_detector.regression.scene import Scene, measure
from fundus_detector.regression.search import Search, search
from fundus_detector.regression.templates import RADIUS


class Regression:
    def __init__(self, folder: Path) -> None:
        self.model, self._trained = load_model(folder)

    def find(self, rgb: Pixels, field: Field) -> Findings:
        scene, found = self._search(rgb, field)
        of_disc, of_fovea, of_side = chances(self._trained.weights, clues(scene, found))
        disc = Disc.circular(found.disc.point, self._trained.diameter, of_disc)
        fovea = Fovea(*found.fovea.point, of_fovea, in_view=True)
        return Findings(disc, fovea, Side(found.side, of_disc * of_side)).transformed(
            scene.prepared.to_source
        )

    def explain(self, rgb: Pixels, field: Field) -> dict[str, Pixels]:
        scene, found = self._search(rgb, field)
        lines = scene.lines
        traced = scene.prepared.rgb // 3
        hues = np.column_stack(
            [lines.orientation / np.pi * 179, *np.full((2, len(lines.rows)), 255)]
        )
        if len(hues):
            traced[lines.rows, lines.columns] = cv2.cvtColor(
                hues.astype(np.uint8)[None], cv2.COLOR_HSV2RGB
            )
        areas = _distance_map(
            scene, np.maximum(*(sweep.nearness for sweep in found.foveas.values()))
        )
        for side, sweep in found.foveas.items():
            colour = (0, 255, 0) if side == found.side else (200, 200, 200)
            cv2.rectangle(areas, sweep.box[:2], sweep.box[2:], colour, 2)
        for sweep in (found.disc, found.fovea):
            cv2.circle(areas, sweep.point, RADIUS, (255, 255, 255), 1, cv2.LINE_AA)
        return {
            "1-prepared": grey(scene.green * 32 + 128),
            "2-vessels": grey(scene.probability * 255),
            "3-centrelines": traced,
            "4-disc-distance": _distance_map(scene, found.coarse.nearness),
            "5-fovea-search": areas,
        }

    def _search(self, rgb: Pixels, field: Field) -> tuple[Scene, Search]:
        trained = self._trained
        scene = measure(rgb, field, trained.vessels)
        return scene, search(scene, trained.disc, trained.fovea, trained.area)


def load(folder: Path) -> Regression:
    return Regression(folder)


def _distance_map(scene: Scene, nearness: Array) -> Pixels:
    """Brighter where the predicted distance is shorter."""
    glow = cv2.applyColorMap(grey(nearness * 255 / (RADIUS / 2)), cv2.COLORMAP_INFERNO)[..., ::-1]
    return cv2.addWeighted(scene.prepared.rgb, 0.35, glow, 0.9, 0)
