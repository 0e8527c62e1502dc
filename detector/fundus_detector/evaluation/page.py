"""One HTML page that needs nothing else: the figures, the error curves and the worst cases."""

import base64
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Any

import cv2
import numpy as np
from jinja2 import Environment, PackageLoader

from fundus_detector.arrays import Array, Pixels
from fundus_detector.drawing import draw
from fundus_detector.evaluation import measures
from fundus_detector.evaluation.measures import Miss, Outcome
from fundus_detector.transform import Transform

_WORST = 12
_BANDS = 0, 0.6, 0.8, 0.9, 0.97, 1.01


def render_page(
    outcomes: list[Outcome],
    offsets: dict[str, Array],
    read: Callable[[Path], tuple[Pixels, Transform]],
) -> str:
    """The page. `read` gives a photograph, perhaps reduced, and the way back to its own pixels."""
    sets = measures.by_set(outcomes)
    curves = {
        name: [
            (" ".join(key), _curve(misses))
            for key, part in sets.items()
            if (misses := measures.misses_of(part, name))
        ]
        for name in ("disc", "fovea")
    }
    worst = sorted(filter(_badness, outcomes), key=_badness, reverse=True)[:_WORST]
    templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True)
    return templates.get_template("page.html").render(
        model=outcomes[0].landmarks.model,
        heading=measures.HEADING,
        rows=[
            [*key, *measures.cells(measures.figures(part, offsets))] for key, part in sets.items()
        ],
        curves=curves,
        bands=list(_calibration(outcomes)),
        worst=[_case(outcome, *read(outcome.label.image)) for outcome in worst],
    )


def _curve(misses: list[Miss]) -> str:
    """Points of an SVG line, 400 by 200: the share within each distance, up to twice the rule."""
    errors = np.array([miss.radii for miss in misses]) / 2
    return " ".join(f"{x},{200 - 200 * (errors <= x / 400).mean():.1f}" for x in range(0, 401, 2))


def _calibration(outcomes: list[Outcome]) -> Iterator[tuple[str, int, float, float]]:
    for name in ("disc", "fovea"):
        answers = [miss for miss in measures.misses_of(outcomes, name) if miss.answered]
        for low, high in pairwise(_BANDS):
            if band := [miss for miss in answers if low <= miss.confidence < high]:
                yield (
                    name,
                    len(band),
                    fmean(m.confidence for m in band),
                    fmean(m.right for m in band),
                )


def _badness(outcome: Outcome) -> float:
    """The worst miss in disc radii. No answer, or the wrong side, ranks as 2."""
    side = outcome.landmarks.side
    wrong_side = outcome.label.side and side and side.value != outcome.label.side
    misses = filter(None, (outcome.disc, outcome.fovea))
    errors = [miss.radii if miss.answered else 2 for miss in misses]
    return max([*errors, 2 if wrong_side else 0])


def _case(outcome: Outcome, rgb: Pixels, to_source: Transform) -> dict[str, Any]:
    label, marked = outcome.label, rgb.copy()
    for point in filter(None, (label.disc, label.fovea)):
        spot, size = [round(v) for v in to_source.inverse(point)], rgb.shape[1] // 30
        cv2.drawMarker(
            marked, spot, (255, 0, 255), cv2.MARKER_TILTED_CROSS, size, max(1, size // 8)
        )
    picture = draw(marked, outcome.landmarks.transformed(to_source.inverse))
    jpeg = cv2.imencode(".jpg", picture[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 75])[1]
    errors = [
        f"{name} {miss.published_pixels:.0f} px off" if miss.answered else f"no {name}"
        for name, miss in (("disc", outcome.disc), ("fovea", outcome.fovea))
        if miss
    ]
    errors += [f"labelled {label.side}"] * bool(label.side)
    name = f"{label.source}: {label.image.name}"
    return {
        "jpeg": base64.b64encode(jpeg.tobytes()).decode(),
        "name": name,
        "errors": ", ".join(errors),
    }
