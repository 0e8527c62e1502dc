"""Which of a method's answers can be vouched for, and why the others cannot."""

import math
from dataclasses import replace

import numpy as np

from fundus_detector.arrays import Point
from fundus_detector.field import centred_on
from fundus_detector.landmarks import RIGHT_WITHIN, Disc, Fovea, Landmarks, Side, slope
from fundus_detector.method import Findings
from fundus_detector.network.evidence import Evidence
from fundus_detector.network.maps import peak, sigmoid
from fundus_detector.network.method import belief
from fundus_detector.screening import decline

LEAST_CONFIDENCE = 0.5
LEAST_SIDE_CONFIDENCE = 0.8
STEEPEST_UPRIGHT = 35
"""In degrees. A picture whose line from disc to fovea slopes more is taken to be turned."""
_LEAST_ALONE = 0.9
_LEAST_NETWORK_DISC, _LEAST_NETWORK_FOVEA = 0.95, 0.6
_SURELY_NOT = -5.0
"""Log odds, of the two networks together."""
_SURE_DIRECTION = 0.6
_FURTHEST = 3.7
"""From disc to fovea in a wide field, in disc diameters. An infant's small disc comes close."""


def network_findings(found: Findings, evidence: Evidence) -> Findings:
    """Drop the network's doubtful answers. It is all but certain of a disc, but not of atrophy."""
    disc, fovea = found.disc, found.fovea
    if disc and disc.confidence < _LEAST_NETWORK_DISC:
        disc = None
    if fovea and fovea.in_view and fovea.confidence < _LEAST_NETWORK_FOVEA:
        fovea = None
    if disc and fovea and evidence.framing.is_window:
        # A window follows the scout's fovea, so only the disc can say that both networks strayed.
        fovea = fovea if math.dist(disc.point, fovea.point) <= _FURTHEST * disc.diameter else None
    return Findings(disc, fovea, found.side)


def capped(found: Findings, seen: Findings, evidence: Evidence) -> Findings:
    """Lower a classical method's confidence to the network's belief in each of its answers.

    Alone, such a method answers even where nothing shows, and takes atrophy for a disc. The
    network can so withdraw an answer; it never gives, moves or chooses one.
    """
    side, field, survey = None, evidence.field, evidence.survey
    if found.side and seen.side and found.side.value == seen.side.value:
        side = replace(found.side, confidence=min(found.side.confidence, seen.side.confidence))
    if not (found.disc and seen.disc):
        return Findings(None, None, side)
    most = min(seen.disc.confidence, belief(survey.disc_heat, found.disc.point, field))
    disc, fovea = replace(found.disc, confidence=min(found.disc.confidence, most)), None
    if disc.confidence < LEAST_CONFIDENCE:
        return Findings(None, None, side)
    if found.fovea and seen.fovea and (seen.fovea.in_view or not found.fovea.in_view):
        most = belief(survey.fovea_heat, found.fovea.point, field) if found.fovea.in_view else 1
        fovea = replace(
            found.fovea, confidence=min(found.fovea.confidence, seen.fovea.confidence, most)
        )
    return Findings(disc, fovea, side, found.arch)


def vouch(blank: Landmarks, found: Findings, evidence: Evidence) -> Landmarks:
    """The verdict on a method's findings, in the pixels of the evidence's view."""
    disc = found.disc if found.disc and found.disc.confidence >= LEAST_CONFIDENCE else None
    fovea = found.fovea
    if fovea and fovea.in_view and fovea.confidence < LEAST_CONFIDENCE:
        fovea = None
    step = _step_to_fovea(disc, fovea, evidence)
    side = found.side if step and _fits(found.side, step) else None
    # An estimate hangs on the disc and the side; it is given, with its confidence, if they hold.
    if fovea and not fovea.in_view and not (disc and side):
        fovea = None
    turned = step is not None and is_turned(step, evidence)
    if not disc and not (fovea and _stands_alone(fovea, evidence)):
        verdict = decline(blank, evidence)
        shown = verdict.status == "ungradable" and not turned and _disc_place(evidence)
        plain = sigmoid(abs(evidence.survey.right_eye_odds)) >= LEAST_SIDE_CONFIDENCE
        return replace(verdict, side=side if shown and plain else None)
    # The arch is looked for between the two landmarks, so it falls with either.
    arch = found.arch if disc and fovea and found.arch and any(found.arch.halves) else None
    odds = evidence.survey.disc_in_view_odds, evidence.framing.sighting.disc_in_view_odds
    disc_out_of_view = disc is None and max(odds) < 0 and sum(odds) < _SURELY_NOT
    gaps = []
    if disc is None:
        gaps.append("the disc is out of view" if disc_out_of_view else "the disc is not clear")
    if fovea is None:
        gaps.append("the fovea is not clear")
    if turned:
        gaps.append("the picture is turned, so the side, the angle and the arch are not given")
    elif side is None:
        gaps.append("the side is not clear")
    if found.arch and not (arch and all(arch.halves)) and not turned:
        part = "arch" if not arch else "inferior arch" if arch.superior else "superior arch"
        gaps.append(f"the {part} is not clear")
    field, view = evidence.field, evidence.framing.view
    return replace(
        blank,
        status="ok",
        reason="; ".join(gaps) or None,
        field=centred_on(
            field, disc.point if disc else None, fovea.point if fovea else None, view.field.width
        ),
        disc=disc and replace(disc, whole=all(field.depth(p) > 1 for p in disc.outline[::3])),
        fovea=fovea,
        arch=None if turned else arch,
        side=None if turned else side,
        disc_out_of_view=disc_out_of_view,
        down=None if turned else blank.down,
    )


def is_turned(step: Point, evidence: Evidence) -> bool:
    """Whether the view's step from disc to fovea is too steep for an upright photograph."""
    return abs(slope(evidence.framing.view.to_source.turned(step))) > STEEPEST_UPRIGHT


def _step_to_fovea(disc: Disc | None, fovea: Fovea | None, evidence: Evidence) -> Point | None:
    """The direction from disc to fovea: between the two if both show, or the scout's if sure."""
    if disc and fovea and fovea.in_view:
        return fovea.x - disc.x, fovea.y - disc.y
    sighting = evidence.framing.sighting
    if sighting.pole is None or np.linalg.norm(sighting.direction) < _SURE_DIRECTION:
        return None
    return sighting.step


def _fits(side: Side | None, step: Point) -> bool:
    """Whether a side is sure, and has the fovea where it lies: left of the disc in a right eye."""
    if side is None or side.confidence < LEAST_SIDE_CONFIDENCE:
        return False
    return (side.value == "R") == (step[0] < 0)


def _disc_place(evidence: Evidence) -> Point | None:
    """Where both networks put the disc, even if disease or haze hides its edge."""
    survey, sighting, field = (
        evidence.survey,
        evidence.framing.sighting,
        evidence.framing.view.field,
    )
    place, mass = peak(survey.disc_heat, 1.5 * RIGHT_WITHIN * field.width)
    in_view = min(survey.disc_in_view_odds, sighting.disc_in_view_odds) > 2
    return place if in_view and min(mass, belief(sighting.disc_heat, place, field)) > 0.8 else None


def _stands_alone(fovea: Fovea, evidence: Evidence) -> bool:
    """Whether a fovea can be given without a disc.

    A shadow looks much like one. So a hidden disc must point to it, or all else must be well.
    """
    survey, field = evidence.survey, evidence.framing.view.field
    near_enough = RIGHT_WITHIN * field.width
    if place := _disc_place(evidence):
        backed = math.dist(place + survey.reach, fovea.point) < 1.5 * near_enough
    else:
        vessels_agree = _step_to_fovea(None, None, evidence) is not None
        disc_odds = min(survey.disc_in_view_odds, evidence.framing.sighting.disc_in_view_odds)
        # A wide field's periphery has many dark patches, and no disc to give its scale.
        is_plain = not (evidence.exposure.fault or evidence.framing.is_window)
        backed = disc_odds < 0 and vessels_agree and is_plain
    return backed and fovea.confidence >= _LEAST_ALONE and field.depth(fovea.point) > near_enough
