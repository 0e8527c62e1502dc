"""Which of a method's answers can be vouched for, and why the others cannot."""

import math
from dataclasses import replace
from typing import Literal

from fundus_detector.arrays import Point
from fundus_detector.exposure import Exposure
from fundus_detector.field import Field
from fundus_detector.landmarks import RIGHT_WITHIN, Fault, Fovea, Landmarks
from fundus_detector.method import Findings
from fundus_detector.network.maps import sigmoid
from fundus_detector.network.method import belief
from fundus_detector.network.runtime import Survey

LEAST_CONFIDENCE = 0.5
LEAST_SIDE_CONFIDENCE = 0.8
_LEAST_ALONE = 0.9
_LEAST_NETWORK_DISC, _LEAST_NETWORK_FOVEA = 0.95, 0.6
_SURELY_NOT = -5.0
"""Log odds."""
_NOT_CLEAR = "no landmark is clear, though the photograph is sharp; a person should look at it"


def screen(blank: Landmarks, field: Field, exposure: Exposure, survey: Survey) -> Landmarks | None:
    """The verdict on a picture in which no landmark is to be looked for; None for any other."""
    if exposure.is_blank:
        return _ungradable(blank, exposure, survey)
    if field.has_rival or field.width > 2 * field.height or field.height > 2 * field.width:
        cause = "it does not show one single field"
    elif exposure.is_grey:
        cause = "it is grey"
    elif exposure.is_false_colour:
        cause = "its colours are not a retina's"
    elif survey.fundus_odds < 0:
        if exposure.fault and (field.is_round or exposure.brightness < 15):
            return _ungradable(blank, exposure, survey)
        cause = "it shows no retina"
    else:
        return None
    return replace(blank, status="skipped", reason=f"not a colour fundus photograph: {cause}")


def network_findings(found: Findings) -> Findings:
    """The network is held to more: it is all but certain of a true disc, but not of atrophy."""
    disc, fovea = found.disc, found.fovea
    if disc and disc.confidence < _LEAST_NETWORK_DISC:
        disc = None
    if fovea and fovea.in_view and fovea.confidence < _LEAST_NETWORK_FOVEA:
        fovea = None
    return Findings(disc, fovea, found.side)


def capped(found: Findings, seen: Findings, field: Field, survey: Survey) -> Findings:
    """A classical method answers even where nothing shows, and takes atrophy for a disc.

    So the network is asked whether each answer is what it is said to be. It can lower the
    confidence, and so withdraw an answer; it never gives, moves or chooses one.
    """
    side = None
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


def vouch(
    blank: Landmarks, found: Findings, field: Field, exposure: Exposure, survey: Survey
) -> Landmarks:
    disc = found.disc if found.disc and found.disc.confidence >= LEAST_CONFIDENCE else None
    side = found.side if found.side and found.side.confidence >= LEAST_SIDE_CONFIDENCE else None
    fovea = found.fovea
    # An estimate hangs on the disc and the side; it is given, with its confidence, if they hold.
    if fovea and not (fovea.confidence >= LEAST_CONFIDENCE if fovea.in_view else disc and side):
        fovea = None
    if not disc and not (fovea and _stands_alone(fovea, field, exposure, survey)):
        # The vessels often show the side, but landmarks that were dropped must not speak for it.
        plain = sigmoid(abs(survey.right_eye_odds)) >= LEAST_SIDE_CONFIDENCE
        return replace(_ungradable(blank, exposure, survey), side=side if plain else None)
    disc_out_of_view = disc is None and survey.disc_in_view_odds < _SURELY_NOT
    gaps = []
    if disc is None:
        gaps.append("the disc is out of view" if disc_out_of_view else "the disc is not clear")
    if fovea is None:
        gaps.append("the fovea is not clear")
    if side is None:
        gaps.append("the side is not clear")
    # The arch is looked for between the two landmarks, so it falls with either.
    arch = found.arch if disc and fovea and found.arch and any(found.arch.halves) else None
    if found.arch and not (arch and all(arch.halves)):
        part = "arch" if not arch else "inferior arch" if arch.superior else "superior arch"
        gaps.append(f"the {part} is not clear")
    return replace(
        blank,
        status="ok",
        arch=arch,
        reason="; ".join(gaps) or None,
        field=centred_on(field, disc.point if disc else None, fovea.point if fovea else None),
        disc=disc and replace(disc, whole=all(field.depth(p) > 1 for p in disc.outline[::3])),
        fovea=fovea,
        side=side,
        disc_out_of_view=disc_out_of_view,
    )


def _stands_alone(fovea: Fovea, field: Field, exposure: Exposure, survey: Survey) -> bool:
    """A shadow looks much like a fovea, so without a disc to back it, all else must be well."""
    return (
        fovea.confidence >= _LEAST_ALONE
        and survey.disc_in_view_odds < 0
        and exposure.fault is None
        and field.depth(fovea.point) > RIGHT_WITHIN * field.width
    )


def _ungradable(blank: Landmarks, exposure: Exposure, survey: Survey) -> Landmarks:
    # Where nothing is plainly wrong, a landmark that is there and does not show is veiled.
    aimed_well = max(survey.disc_in_view_odds, survey.fovea_in_view_odds) > 2
    if aimed_well and exposure.is_sharp and not exposure.fault:
        return replace(blank, status="ungradable", reason=_NOT_CLEAR)
    fault = exposure.fault or (Fault.OUT_OF_FOCUS if aimed_well else Fault.BADLY_POSITIONED)
    return replace(blank, status="ungradable", reason=fault.value, fault=fault)


def centred_on(
    field: Field, disc: Point | None, fovea: Point | None
) -> Literal["macula", "disc", "other"]:
    to_disc, to_fovea = (math.dist(p, field.centre) if p else math.inf for p in (disc, fovea))
    if min(to_disc, to_fovea) > 0.25 * field.width:
        return "other"
    return "disc" if to_disc < to_fovea else "macula"
