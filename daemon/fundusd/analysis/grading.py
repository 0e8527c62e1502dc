"""Which fields a photograph shows, and whether it will do for them."""

import math
from collections.abc import Collection

from fundus_db.jobs import Grade
from fundus_detector.quality import EDGE_MARGIN
from fundusd.analysis.result import Result

_TEMPORAL_OFFSET = 0.25
"""A temporal field's centre lies at least this share of its width temporal to the fovea."""
_TEMPORAL_REACH = 5.0
"""In disc diameters: how far a wide field must reach beyond the fovea, as a 30° field would."""


def view_of(result: Result) -> str | None:
    """The eye and field that a photograph is centred on. A disputed side counts for neither."""
    found, field = result.landmarks, ""
    if found.field in ("macula", "disc"):
        field = found.field
    elif found.aperture and (offset := _from_fovea(result)):
        temporal, across = offset
        if temporal >= max(_TEMPORAL_OFFSET * found.aperture.diameter, 2 * across):
            field = "temporal"
    return f"{result.side} {field}" if result.side and field else None


def grade(result: Result, protocol: Collection[str], edge_margin: float | None) -> Grade:
    """Say which fields a photograph is well positioned for, and what is wrong with it."""
    found, view = result.landmarks, view_of(result)
    if not (quality := found.quality):
        return Grade(view, result.side, result.side_disputed)
    is_temporal = view == f"{result.side} temporal"
    # A temporal field has its fovea near the edge on purpose, if the site asks for one.
    positioned = quality.positioned or (is_temporal and view in protocol)
    covers = [view] if view and (positioned or is_temporal) else []
    if result.side and (found.window_width or math.inf) < 0.99 * (found.field_width or 0):
        margin = EDGE_MARGIN if edge_margin is None else edge_margin
        covers += [f"{result.side} {field}" for field in _within_wide_field(result, margin)]
    advice = None if quality.clear and positioned else quality.advice and quality.advice.value
    names = ",".join(dict.fromkeys(covers)) or None
    return Grade(names, result.side, result.side_disputed, quality.clear, positioned, advice)


def _within_wide_field(result: Result, margin: float) -> list[str]:
    found = result.landmarks
    fields = [
        field
        for field, point in (("macula", found.fovea), ("disc", found.disc))
        if point and point.in_view and (point.to_edge or 0) >= margin
    ]
    if "macula" in fields and found.disc and found.aperture and (offset := _from_fovea(result)):
        temporal, across = offset
        reach = temporal + math.sqrt(max(0, (found.aperture.diameter / 2) ** 2 - across**2))
        fields += ["temporal"] * (reach >= _TEMPORAL_REACH * found.disc.diameter)
    return fields


def _from_fovea(result: Result) -> tuple[float, float] | None:
    """How many pixels the field's centre lies temporal to the fovea, and above or below it."""
    found = result.landmarks.on_pixels(1)
    if not (found.fovea and found.aperture):
        return None
    fovea = complex(*found.fovea.point)
    if found.disc:
        temporal = fovea - complex(*found.disc.point)
    elif found.down and result.side:
        temporal = complex(*found.down) * (1j if result.side == "R" else -1j)
    else:
        return None
    step = complex(found.aperture.x, found.aperture.y) - fovea
    step *= abs(temporal) / temporal if temporal else 0
    return step.real, abs(step.imag)
