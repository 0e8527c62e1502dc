"""Why a picture gets no landmark: it shows something else, or it is a failed photograph."""

from dataclasses import replace

from fundus_detector.field import centred_on
from fundus_detector.landmarks import Fault, Landmarks
from fundus_detector.network.evidence import Evidence

_NOT_CLEAR = "no landmark is clear, though the photograph is sharp; a person should look at it"
_LONGEST_FIELD = 2.6
"""Its length over its width. An ultra-wide field is trimmed to about 2."""
_SURELY_AN_EYE, _SURELY_OUT_OF_VIEW = 5.0, -3.0
"""Log odds."""
_BUSY = 3.0
"""More detail than a lid, glare or a retina has."""


def screen(blank: Landmarks, evidence: Evidence) -> Landmarks | None:
    """The verdict on a picture in which no landmark is to be looked for; None for any other."""
    exposure, field = evidence.exposure, evidence.source_field
    if exposure.is_blank:
        return decline(blank, evidence)
    if field.has_rival or not 1 / _LONGEST_FIELD < field.width / field.height < _LONGEST_FIELD:
        return _skipped(blank, "it does not show one single field")
    if exposure.is_grey:
        return _skipped(blank, "it is grey")
    if exposure.is_false_colour:
        return _skipped(blank, "its colours are not a retina's")
    if _retina_odds(evidence) < 0 or not evidence.framing.suits_locator:
        return decline(blank, evidence)
    return None


def decline(blank: Landmarks, evidence: Evidence) -> Landmarks:
    """The verdict on a picture without a landmark. In doubt it asks for a retake."""
    exposure, eye_odds = evidence.exposure, evidence.framing.sighting.eye_odds
    if evidence.source_field.is_round:
        # A camera's aperture speaks for an attempt at the fundus.
        likely = exposure.has_colour_of_eye and (exposure.detail < _BUSY or eye_odds > 0)
        is_attempt = likely or eye_odds > _SURELY_AN_EYE
    else:
        is_attempt = exposure.has_colour_of_eye and (exposure.is_blank or eye_odds > _SURELY_AN_EYE)
    return _ungradable(blank, evidence) if is_attempt else _skipped(blank, "it shows no retina")


def _retina_odds(evidence: Evidence) -> float:
    return min(evidence.framing.sighting.retina_odds, evidence.survey.fundus_odds)


def _skipped(blank: Landmarks, cause: str) -> Landmarks:
    return replace(blank, status="skipped", reason=f"not a colour fundus photograph: {cause}")


def _ungradable(blank: Landmarks, evidence: Evidence) -> Landmarks:
    exposure, sighting = evidence.exposure, evidence.framing.sighting
    fault = exposure.fault
    if exposure.is_well_lit and not exposure.is_blank:
        # Without the disc's large vessels, even a sharp field has little detail.
        no_disc = sighting.disc_in_view_odds < _SURELY_OUT_OF_VIEW
        if not _is_aimed_well(evidence):
            fault = fault if fault and not no_disc else Fault.BADLY_POSITIONED
        elif no_disc or (exposure.is_sharp and not fault):
            return replace(blank, status="ungradable", reason=_NOT_CLEAR)
    # Where nothing is plainly wrong, a landmark that is there and does not show is veiled.
    fault = fault or Fault.OUT_OF_FOCUS
    return replace(blank, status="ungradable", reason=fault.value, fault=fault)


def _is_aimed_well(evidence: Evidence) -> bool:
    """Whether the scout sees the disc, or the fovea near the middle."""
    sighting, field = evidence.framing.sighting, evidence.field
    if sighting.pole is None or sighting.disc_in_view_odds > 1:
        return sighting.disc_in_view_odds > 1
    return centred_on(field, None, tuple(sighting.pole[1]), field.width) == "macula"
