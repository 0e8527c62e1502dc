"""Whether a photograph will do, and what the photographer should change if not."""

import math
from dataclasses import replace

import cv2
import numpy as np

from fundus_detector.arrays import Array
from fundus_detector.landmarks import Advice, Aperture, Fault, Landmarks, Quality
from fundus_detector.network.evidence import Evidence
from fundus_detector.network.runtime import Assessment

EDGE_MARGIN = 2.0
"""In disc diameters: how far inside the edge the landmark nearest the centre should lie."""
_LEAST_CLEAR, _LEAST_ACCEPTED = 0.5, 0.3
_DIAMETERS_TO_FOVEA = 2.6
_AIMED_WITHIN = 0.7
"""In disc diameters. A field too narrow for the usual margin is well aimed this near its middle."""
_FOR_FLAW = {
    "blur": Advice.REFOCUS,
    "dark": Advice.MORE_LIGHT,
    "bright": Advice.LESS_LIGHT,
    "shadow": Advice.WAIT_FOR_PUPIL,
    "glare": Advice.CLEAR_GLARE,
}
_FOR_FAULT = {
    Fault.TOO_DARK: Advice.MORE_LIGHT,
    Fault.TOO_BRIGHT: Advice.LESS_LIGHT,
    Fault.OUT_OF_FOCUS: Advice.REFOCUS,
}


def with_quality(
    verdict: Landmarks, evidence: Evidence, assessment: Assessment, edge_margin: float
) -> Landmarks:
    """Add the aperture, each landmark's distance from the edge, and the photograph's quality."""
    field, disc, fovea = evidence.field, verdict.disc, verdict.fovea
    diameter = disc.diameter if disc else evidence.framing.sighting.span / _DIAMETERS_TO_FOVEA
    disc = disc and replace(disc, to_edge=min(map(field.depth, disc.outline[::2])) / diameter)
    fovea = fovea and replace(fovea, to_edge=field.depth(fovea.point) / diameter)
    (x, y), radius = cv2.minEnclosingCircle(field.border.astype(np.float32))
    verdict = replace(verdict, disc=disc, fovea=fovea, aperture=Aperture(x, y, 2 * radius))
    aim = _aim_advice(verdict, evidence, diameter, edge_margin)
    for_fault = _FOR_FAULT.get(verdict.fault) if verdict.fault else None
    looks_clear = assessment.clear >= _LEAST_CLEAR and assessment.accepted >= _LEAST_ACCEPTED
    clear = looks_clear and not for_fault
    advice = aim if clear else for_fault or _FOR_FLAW[assessment.flaw]
    return replace(verdict, quality=Quality(assessment.accepted, clear, aim is None, advice))


def _aim_advice(
    verdict: Landmarks, evidence: Evidence, diameter: float, margin: float
) -> Advice | None:
    """Where to aim; None if the landmark nearest the centre lies far enough inside the edge."""
    field, places = evidence.field, _places(verdict, evidence)
    if places is None:
        return Advice.AIM_AT_POLE
    is_disc = math.dist(places[0], field.centre) < math.dist(places[1], field.centre)
    place, found = (places[0], verdict.disc) if is_disc else (places[1], verdict.fovea)
    to_edge = found.to_edge if found else field.depth(tuple(place)) / diameter - is_disc / 2
    assert to_edge is not None
    at_best = min(field.width, field.height) / 2 / diameter - is_disc / 2
    if to_edge >= margin * min(max((at_best - _AIMED_WITHIN) / EDGE_MARGIN, 0), 1):
        return None
    off_centre, nasal = place - field.centre, places[0] - places[1]
    along = off_centre @ nasal / np.linalg.norm(nasal)
    if abs(along) >= np.linalg.norm(off_centre) / math.sqrt(2):
        return Advice.AIM_NASALLY if along > 0 else Advice.AIM_TEMPORALLY
    if verdict.down is None:
        return Advice.AIM_AT_POLE
    return Advice.AIM_LOWER if off_centre @ verdict.down > 0 else Advice.AIM_HIGHER


def _places(verdict: Landmarks, evidence: Evidence) -> Array | None:
    """(2, 2): disc and fovea. For the aim, the scout's rough word will do for a veiled one."""
    disc, fovea, sighting = verdict.disc, verdict.fovea, evidence.framing.sighting
    if disc:
        return np.array([disc.point, fovea.point if fovea else np.add(disc.point, sighting.step)])
    if fovea:
        return np.array([np.subtract(fovea.point, sighting.step), fovea.point])
    return sighting.pole
