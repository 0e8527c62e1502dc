"""Graded and spoilt photographs, with the answers that the assessor should give."""

import cv2
import numpy as np

from fundus_detector.arrays import Array, Pixels
from fundus_detector.field import fill
from fundus_detector.labels import Grades
from fundus_detector.network.training.examples import Example
from fundus_detector.network.training.lighting import Random, as_pixels, cloud, distances, recolour
from fundus_detector.network.training.samples import Sample, aperture, moved, placement
from fundus_detector.network.views import ASSESSED, FLAWS, SQUARE, as_exposed

_MILD, _SEVERE = (0.05, 0.3), (0.65, 1)
"""The strengths of a flaw that a grader would not mind, and would reject."""


def clarity_sample(example: Example, random: Random) -> Sample:
    """The photograph as graded, or with one flaw drawn on it.

    Its answers are: accepted, clarity, artefact, clear, and then each of `FLAWS`.
    """
    grades = example.label.grades
    as_taken = grades is not None and random.random() < 0.7
    zoom = np.exp(random.normal(0, 0.04)) if as_taken else random.uniform(0.95, 1.3)
    centre = (SQUARE - 1) / 2 + random.normal(0, 6 if as_taken else 20, 2)
    matrix, _ = placement(centre, zoom, SQUARE, random, tilt=10, upside_down=0.3)
    size, shrink = (ASSESSED, ASSESSED), ASSESSED / SQUARE
    rgb = cv2.resize(cv2.warpAffine(example.square, matrix, (SQUARE, SQUARE)), size)
    inside = fill(moved(example.field.border, matrix) * shrink, *size)
    rgb = as_pixels(
        rgb * np.exp(random.normal(0, 0.1) + random.normal(0, 0.05, 3)).astype(np.float32)
    )
    answers = _graded(grades)
    if not as_taken:
        inside &= aperture(ASSESSED, random)
        answers[:3] = np.nan
        rgb = _another_camera(rgb, random)
        points = moved(np.array([example.disc, example.fovea]), matrix) / SQUARE - 0.5
        if answers[3] == 1 and random.random() < 0.65:
            flaw, severe = int(random.integers(len(FLAWS))), random.random() < 0.65
            strength = random.uniform(*(_SEVERE if severe else _MILD))
            rgb = _spoil(rgb, FLAWS[flaw], strength, np.nan_to_num(points), random)
            if severe:
                answers[[0, 3, 4 + flaw]] = 0, 0, 1
    return {"input": as_exposed(rgb, inside), "answers": answers}


def _graded(grades: Grades | None) -> Array:
    """A photograph without grades was good enough for people to label, whatever its disease."""
    if grades is None:
        return np.array([np.nan, np.nan, np.nan, 1, *[0] * len(FLAWS)])
    clear = np.nan
    if grades.clarity >= 8 and grades.artefact <= 4:
        clear = 1
    elif grades.clarity <= 4 or grades.artefact >= 8:
        clear = 0
    flaws = [0 if clear == 1 else np.nan] * len(FLAWS)
    return np.array([grades.accepted, grades.clarity / 10, grades.artefact / 10, clear, *flaws])


def _another_camera(rgb: Pixels, random: Random) -> Pixels:
    """Other colours, fewer pixels and a harder compression, none of which is a flaw."""
    if random.random() < 0.2:
        rgb = recolour(rgb, random)
    gains = np.exp(random.normal(0, 0.15) + random.normal(0, 0.12, 3))
    curves = 255 * gains * (np.arange(256)[:, None] / 255) ** np.exp(random.normal(0, 0.15))
    rgb = cv2.LUT(rgb, as_pixels(curves)[:, None])
    if random.random() < 0.4:
        side = int(random.integers(224, ASSESSED))
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(60, 95))]
        small = cv2.imencode(
            ".jpg", cv2.resize(rgb, (side, side), interpolation=cv2.INTER_AREA), quality
        )[1]
        rgb = cv2.resize(np.asarray(cv2.imdecode(small, cv2.IMREAD_COLOR)), (ASSESSED, ASSESSED))
    return rgb


def _spoil(rgb: Pixels, flaw: str, strength: float, points: Array, random: Random) -> Pixels:
    """Draw a flaw. A shadow or glare is severe on a landmark, and mild at the field's rim."""
    size, picture = rgb.shape[:2], rgb.astype(np.float32)
    if flaw == "blur":
        return as_pixels(cv2.GaussianBlur(picture, (0, 0), 0.2 + 4.5 * strength**2.2))
    if flaw == "dark":
        return as_pixels(picture * np.exp(-2.6 * strength**1.3))
    if flaw == "bright":
        return as_pixels(255 - (255 - picture * (1 + 1.3 * strength**2)) * (1 - 0.7 * strength**2))
    if strength > 0.5:
        middle = points[1 if flaw == "shadow" else random.integers(2)] + random.normal(0, 0.04, 2)
        reach = random.uniform(0.2, 0.45) * (1 if flaw == "shadow" or random.random() < 0.5 else 3)
        cover = np.exp(-(distances(size, middle, reach).clip(0, 3) ** 3)) * (0.6 + 0.4 * strength)
    else:
        beyond = distances(size, random.normal(0, 0.05, 2)) - random.uniform(0.44, 0.52)
        cover = (beyond / random.uniform(0.04, 0.15)).clip(0, 1) * random.uniform(0.3, 1)
    colour = (
        random.uniform(0, 15)
        if flaw == "shadow"
        else random.uniform([190, 130, 90], [255, 220, 200])
    )
    return as_pixels(picture + cover * (colour * cloud(random, size, 1, 0.08) - picture))
