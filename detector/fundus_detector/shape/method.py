"""From the fit to landmarks, and pictures of its steps."""

from pathlib import Path

import cv2
import numpy as np
from scipy import ndimage

from fundus_detector import arch
from fundus_detector.arrays import Array, Pixels
from fundus_detector.chances import chances
from fundus_detector.field import Field, centre_and_diameter
from fundus_detector.landmarks import Arch, Disc, Fovea, Side
from fundus_detector.method import Findings
from fundus_detector.overlay import COLOURS, grey
from fundus_detector.shape import atlas
from fundus_detector.shape.confidence import clues
from fundus_detector.shape.distribution import DISC, FOVEA, HALVES, outline
from fundus_detector.shape.fit import Fit, fit_both_ways
from fundus_detector.shape.model import Model, load_model
from fundus_detector.shape.polish import polished
from fundus_detector.shape.scene import FIELD_WIDTH, Scene, measure
from fundus_detector.shape.veins import find_veins

_LEAST_ON_VESSEL = 0.85
"""Of a half's path, for it to be given."""


class ShapeModel:
    def __init__(self, folder: Path) -> None:
        self.model, self._trained = load_model(folder)

    def find(self, rgb: Pixels, field: Field) -> Findings:
        scene = measure(rgb, field, self._trained.vessels)
        if not len(scene.lines.rows):
            return Findings(None, None, None)
        return findings(self._trained, scene, field, fit_both_ways(self._trained, scene))

    def explain(self, rgb: Pixels, field: Field) -> dict[str, Pixels]:
        model = self._trained
        scene = measure(rgb, field, model.vessels)
        pictures = {
            "1-vessels": grey(scene.probability * 255),
            "2-orientation-atlas": _atlas_picture(model.orientations, model.distribution.mean),
            "3-width-atlas": _atlas_picture(model.widths, model.distribution.mean),
        }
        if len(scene.lines.rows):
            best, other = fit_both_ways(model, scene)
            photograph = scene.prepared.rgb * scene.prepared.inside[..., None]
            steps = "4-annealed", "5-on-the-veins", "6-fitted"
            grounds = photograph, grey(scene.veins * 85), photograph
            for name, ground, shape in zip(steps, grounds, best.stages, strict=True):
                pictures[name] = _drawn(ground, best.cost.view.to_scene(shape))
            pictures["7-polished"] = _drawn(photograph, polished(best).shape)
            pictures["8-as-the-other-eye"] = _drawn(photograph, other.shape)
        return pictures


def load(folder: Path) -> ShapeModel:
    return ShapeModel(folder)


def findings(model: Model, scene: Scene, field: Field, fits: list[Fit]) -> Findings:
    """In the photograph's pixels."""
    to_source, best = scene.prepared.to_source, polished(fits[0])
    shape = best.shape
    field = field.transformed(to_source.inverse)
    of_disc, of_fovea, of_side = chances(model.weights, clues(best, fits[1]))
    ring = outline(shape)
    _, diameter = centre_and_diameter(ring)
    (x, y), (fovea_x, fovea_y) = shape[[DISC, FOVEA]].tolist()
    disc = Disc(x, y, of_disc, field.depth((x, y)) >= 0, diameter, tuple(map(tuple, ring.tolist())))
    fovea = Fovea(fovea_x, fovea_y, of_fovea, field.depth((fovea_x, fovea_y)) >= 0)
    halves = []
    for path in find_veins(scene.veins, shape[DISC], shape[FOVEA]):
        line = path[arch.span(path, disc, fovea.point, field)]
        on_vessel = ndimage.map_coordinates(scene.probability, line.T[::-1], order=1) > 0.3
        halves.append(arch.as_half(line) if on_vessel.mean() >= _LEAST_ON_VESSEL else ())
    side = Side("R" if best.cost.view.mirrored else "L", of_side)
    return Findings(disc, fovea, side, Arch(*halves)).transformed(to_source)


def _drawn(ground: Pixels, shape: Array) -> Pixels:
    picture = ground.copy()
    lines = [
        np.rint(line).astype(np.int32)
        for line in (outline(shape), *(shape[half] for half in HALVES))
    ]
    cv2.polylines(picture, lines[:1], True, COLOURS["disc"], 1, cv2.LINE_AA)
    cv2.polylines(picture, lines[1:], False, COLOURS["arch"], 1, cv2.LINE_AA)
    for point in np.rint(shape).astype(int).tolist():
        cv2.circle(picture, point, 3, COLOURS["fovea"], -1, cv2.LINE_AA)
    return picture


def _atlas_picture(one: atlas.Atlas, mean: Array) -> Pixels:
    """A tile for each bin, bright where it is likely, with the mean shape on it."""
    tiles, size, margin = [], atlas.CELLS * atlas.CELL, 100
    part = slice(-atlas.CORNER - margin, -atlas.CORNER + FIELD_WIDTH + margin)
    for chances_of_bin in one.chances.T.reshape(-1, atlas.CELLS, atlas.CELLS):
        tile = grey(cv2.resize(chances_of_bin * 700, (size, size))[part, part])
        tiles.append(
            cv2.resize(_drawn(tile, mean + margin), (300, 300), interpolation=cv2.INTER_AREA)
        )
    return np.vstack([np.hstack(tiles[:5]), np.hstack(tiles[5:])])
