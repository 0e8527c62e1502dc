"""Random views of the arch, with the answers that the tracer should give."""

from dataclasses import dataclass

import cv2
import numpy as np

from fundus_detector.arrays import Array, Pixels, Point
from fundus_detector.fan import Fan, shares, unroll
from fundus_detector.field import find_field
from fundus_detector.labels import Label, Reader, read_mask
from fundus_detector.network.training.lighting import Random, relight
from fundus_detector.network.training.samples import Sample
from fundus_detector.network.views import FAN_STRIDE, cut_square, standardise


@dataclass(frozen=True, eq=False)
class Retina:
    """A photograph cut to a square, with what is known of its vessels. None is unknown."""

    label: Label
    square: Pixels
    inside: Array
    disc: Array
    fovea: Array
    masks: tuple[Array | None, ...]
    """Of veins, and of all vessels: uint8, 255 on them."""
    halves: tuple[Array | None, ...]
    """(n, 2) points along the upper and the lower temporal vein."""


def load_retina(label: Label, read: Reader, size: int, disc: Point, fovea: Point) -> Retina:
    rgb = read(label.image)
    view = cut_square(rgb, find_field(rgb), size)
    square, field, to_source = view.square, view.field, view.to_source
    masks = tuple(
        to_source.resample(read_mask(path, read).astype(np.uint8) * 255, size, size)
        if path
        else None
        for path in (label.veins_mask, label.vessels_mask)
    )
    inward = to_source.inverse.points
    halves = tuple(inward(np.array(half)) if half else None for half in label.arch)
    ends = inward(np.array([disc, fovea]))
    return Retina(label, square, field.mask(size, size), ends[0], ends[1], masks, halves)


def fan_sample(
    retina: Retina, random: Random, shape: tuple[int, int], window: tuple[int, int]
) -> Sample:
    """`window` is the part of a fan of `shape` that is shown, which makes a step quicker."""
    known = [half for half in (0, 1) if retina.halves[half] is not None]
    anywhere = not known or (retina.masks[0] is not None and random.random() < 0.4)
    half = int(random.choice([0, 1] if anywhere else known))
    fan = _aimed(retina, random, upper=half == 0, anywhere=anywhere)
    top, left = (int(random.integers(a - b + 1)) for a, b in zip(shape, window, strict=True))
    grid = np.ascontiguousarray(fan.grid(shape)[top : top + window[0], left : left + window[1]])
    inside = unroll(_narrowed(retina, random), grid, cv2.INTER_NEAREST)
    cells = window[1] // FAN_STRIDE, window[0] // FAN_STRIDE

    def coarse(picture: Array) -> Array:
        return cv2.resize(picture, cells, interpolation=cv2.INTER_AREA) / np.float32(255)

    shown = coarse(inside) > 0.9
    masks = [
        np.full(shown.shape, np.nan) if mask is None else coarse(unroll(mask, grid))
        for mask in retina.masks
    ]
    rows = np.full(cells[0], np.nan)
    if not anywhere and (line := retina.halves[half]) is not None:
        across, down = fan.places(line)
        columns = shares(shape[1] // FAN_STRIDE)[left // FAN_STRIDE :][: cells[0]]
        reach = np.interp(columns, np.maximum.accumulate(across), down, np.nan, np.nan)
        rows = (reach * shape[0] - top) / FAN_STRIDE - 0.5
        nearest = np.nan_to_num(rows).round().clip(0, cells[1] - 1).astype(int)
        rows[~shown[nearest, np.arange(cells[0])] | (np.abs(rows - nearest) > 0.5)] = np.nan
    rgb = relight(unroll(retina.square, grid), random, harm=0.02)
    return {
        "input": standardise(rgb, inside),
        "masks": np.where(shown, masks, np.nan),
        "rows": rows,
    }


def _aimed(retina: Retina, random: Random, *, upper: bool, anywhere: bool) -> Fan:
    """As far off as the landmarks may be. Labelled veins teach wherever they lie."""
    reach = retina.fovea - retina.disc
    length = np.linalg.norm(reach)
    if anywhere:
        turn = cv2.getRotationMatrix2D((0, 0), random.uniform(-180, 180), random.uniform(0.8, 1.25))
        if random.random() < 0.5:
            reach = turn[:, :2] @ reach
        reach = reach * random.uniform(0.85, 1.3)
    disc = retina.disc + random.normal(0, 0.02 * length, 2)
    return Fan(disc, retina.disc + reach + random.normal(0, 0.05 * length, 2), upper)


def _narrowed(retina: Retina, random: Random) -> Array:
    """Sometimes the field of a narrower camera that is aimed at the disc."""
    if random.random() > 0.1:
        return retina.inside
    radius = np.linalg.norm(retina.fovea - retina.disc) * random.uniform(0.8, 1.3)
    centre = retina.disc.round().astype(int).tolist()
    aperture = cv2.circle(np.zeros_like(retina.inside), centre, int(radius), (255,), -1)
    return cv2.bitwise_and(retina.inside, aperture)
