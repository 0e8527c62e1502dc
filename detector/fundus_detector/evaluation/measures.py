"""How far a result is from its label, and the figures for a set of them."""

import math
from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean, median

import numpy as np
from skimage.draw import polygon2mask

from fundus_detector.arrays import Array, Pixels, Point
from fundus_detector.habits import without_offset
from fundus_detector.labels import Label
from fundus_detector.landmarks import RIGHT_WITHIN, WIDE_SPAN, Disc, Fovea, Landmarks


@dataclass(frozen=True)
class Miss:
    """One labelled point against its answer."""

    radii: float
    """The distance in disc radii, as `tolerance` takes them. Infinite when there is no answer."""
    published_pixels: float
    confidence: float
    claimed_in_view: bool

    @property
    def answered(self) -> bool:
        return math.isfinite(self.radii)

    @property
    def right(self) -> bool:
        return self.radii <= 1

    @property
    def confidently_wrong(self) -> bool:
        return self.claimed_in_view and self.radii > 2


@dataclass(frozen=True)
class Outcome:
    """One result against its label. None is what is not labelled."""

    label: Label
    landmarks: Landmarks
    disc: Miss | None
    fovea: Miss | None
    overlap: float | None
    diameter_error: float | None
    vessel_auc: float | None = None
    arch_on_vein: float | None = None


def lit(rgb: Pixels) -> Array:
    """The mask of the lit pixels. It is kept apart from `find_field`, so that it can judge that."""
    level = rgb.max(axis=2)
    return np.asarray(level > min(15, 0.15 * np.percentile(level, 90)))


def lit_width(rgb: Pixels) -> int:
    """The span of the lit columns."""
    columns = np.flatnonzero(lit(rgb[::4]).mean(axis=0) > 0.02)
    return int(np.ptp(columns)) + 1 if len(columns) else rgb.shape[1]


def jaccard(disc: Disc, mask: Array) -> float:
    """The overlap of an outline with a mask. A pixel is inside the outline if its centre is."""
    found = polygon2mask(mask.shape, np.array(disc.outline)[:, ::-1])
    return float((found & mask).sum() / (found | mask).sum())


def size_error(disc: Disc, mask: Array) -> float:
    """The error of a diameter, as a share of that of a circle with the mask's area."""
    return abs(disc.diameter / _diameter(mask) - 1)


def tolerance(label: Label, field_width: float, mask: Array | None) -> float:
    """How far off a point may be and still be right: about one disc radius, in pixels.

    It is a share of the field's width, unless the labels show the field to be wider than 60°.
    """
    if label.disc and label.fovea:
        span = math.dist(label.disc, label.fovea)
        return span / 5 if span < WIDE_SPAN * field_width else RIGHT_WITHIN * field_width
    if mask is not None and 0 < _diameter(mask) < WIDE_SPAN * field_width * 2 / 5:
        return _diameter(mask) / 2
    return RIGHT_WITHIN * field_width


def _diameter(mask: Array) -> float:
    return 2 * math.sqrt(mask.sum() / math.pi)


def compare(label: Label, landmarks: Landmarks, field_width: float, mask: Array | None) -> Outcome:
    """Judge a result against its label, and against the disc's mask if there is one."""
    radius = tolerance(label, field_width, mask)

    def miss(truth: Point | None, answer: Disc | Fovea | None) -> Miss | None:
        if truth is None:
            return None
        if answer is None:
            return Miss(math.inf, math.inf, 0, claimed_in_view=False)
        off = math.dist(truth, answer.point)
        return Miss(off / radius, off * label.published_scale, answer.confidence, answer.in_view)

    disc, overlap, diameter_error = landmarks.disc, None, None
    disc_miss = miss(label.disc, disc)
    if mask is not None and mask.any():
        overlap, diameter_error = 0.0, math.inf
        if disc:
            overlap, diameter_error = jaccard(disc, mask), size_error(disc, mask)
    elif disc and (mask is not None or label.disc_out_of_view):
        # The label says that no disc is in view, so this one is as wrong as can be.
        disc_miss = Miss(
            field_width / radius, field_width * label.published_scale, disc.confidence, disc.in_view
        )
    fovea_miss = miss(label.fovea, landmarks.fovea)
    return Outcome(label, landmarks, disc_miss, fovea_miss, overlap, diameter_error)


def by_set(outcomes: list[Outcome]) -> dict[tuple[str, str], list[Outcome]]:
    """Grouped by source and split. The part of `train` that is set aside is the split `tuning`."""
    sets = defaultdict(list)
    for outcome in outcomes:
        sets[outcome.label.source, outcome.label.part].append(outcome)
    return dict(sorted(sets.items()))


def figures(outcomes: list[Outcome], offsets: dict[str, Array]) -> dict[str, float]:
    """The measures that these photographs' labels allow. `offsets` are those of `disc_offsets`."""
    found: dict[str, float] = {
        "photographs": len(outcomes),
        "answered": sum(outcome.landmarks.status == "ok" for outcome in outcomes),
    }
    for name in ("disc", "fovea"):
        if misses := misses_of(outcomes, name):
            found[f"{name}_labelled"] = len(misses)
            found[f"{name}_right"] = sum(miss.right for miss in misses)
            wrong = sum(miss.confidently_wrong for miss in misses)
            found["confidently_wrong"] = found.get("confidently_wrong", 0) + wrong
            found[f"{name}_not_answered"] = sum(not miss.answered for miss in misses)
            if errors := [miss.published_pixels for miss in misses if miss.answered]:
                found[f"{name}_mean_error"] = round(fmean(errors), 1)
    centred = ((without_offset(o.label, offsets), o.landmarks.disc) for o in outcomes)
    if errors := [
        math.dist(label.disc, disc.point) * label.published_scale
        for label, disc in centred
        if label.source in offsets and label.disc and disc
    ]:
        found["disc_mean_error_without_offset"] = round(fmean(errors), 1)
    if pairs := [(o.label.fovea, o.landmarks) for o in outcomes if o.label.fovea]:
        found["fovea_within_quarter_diameter"] = sum(
            math.dist(truth, marks.fovea.point) <= marks.disc.diameter / 4
            for truth, marks in pairs
            if marks.disc and marks.fovea
        )
    if overlaps := [outcome.overlap for outcome in outcomes if outcome.overlap is not None]:
        found["outline"] = round(fmean(overlaps), 3)
        error = median(o.diameter_error for o in outcomes if o.diameter_error is not None)
        if math.isfinite(error):
            found["diameter_median_error"] = round(error, 3)
        found["outline_above_half"] = sum(overlap > 0.5 for overlap in overlaps)
    if shares := [o.arch_on_vein for o in outcomes if o.arch_on_vein is not None]:
        found["arch_on_vein"] = round(fmean(shares), 3)
    if areas := [outcome.vessel_auc for outcome in outcomes if outcome.vessel_auc is not None]:
        found["vessel_auc"] = round(fmean(areas), 4)
    if sides := [(o.label.side, o.landmarks.side) for o in outcomes if o.label.side]:
        found["side_labelled"] = len(sides)
        found["side_right"] = sum(side.value == truth for truth, side in sides if side)
        found["side_wrong"] = sum(side.value != truth for truth, side in sides if side)
    return found | _quality_figures(outcomes)


def _quality_figures(outcomes: list[Outcome]) -> dict[str, float]:
    """Counts of the verdicts; and with grades, how well each eye's mean score ranks them."""
    qualities = [outcome.landmarks.quality for outcome in outcomes]
    found: dict[str, float] = {
        "clear": sum(bool(quality and quality.clear) for quality in qualities),
        "positioned": sum(bool(quality and quality.positioned) for quality in qualities),
    }
    scores = defaultdict(list)
    for outcome, quality in zip(outcomes, qualities, strict=True):
        if grades := (label := outcome.label).grades:
            scores[label.person, label.side, grades.accepted].append(
                quality.score if quality else 0
            )
    accepted, rejected = (
        np.array([fmean(scores[eye]) for eye in scores if eye[2] == grade])
        for grade in (True, False)
    )
    if len(accepted) and len(rejected):
        found["quality_auc"] = round(float(np.sign(accepted[:, None] - rejected).mean() + 1) / 2, 3)
    return found


def misses_of(outcomes: list[Outcome], name: str) -> list[Miss]:
    """The misses of the "disc" or of the "fovea", where it is labelled."""
    return [miss for outcome in outcomes if (miss := getattr(outcome, name))]


_COLUMNS = {
    "answered": "{answered}/{photographs}",
    "disc right": "{disc_right}/{disc_labelled}",
    "error px": "{disc_mean_error} ({disc_not_answered} not answered)",
    "without offset": "{disc_mean_error_without_offset}",
    "fovea right": "{fovea_right}/{fovea_labelled}",
    "error px ": "{fovea_mean_error} ({fovea_not_answered} not answered)",
    "confidently wrong": "{confidently_wrong}",
    "outline": "{outline:.3f}",
    "diameter": "{diameter_median_error:.1%}",
    "side right": "{side_right}/{side_labelled} ({side_wrong} wrong)",
    "arch on a vein": "{arch_on_vein:.1%}",
    "quality AUC": "{quality_auc:.3f}",
    "vessel AUC": "{vessel_auc:.3f}",
}
HEADING = "source", "split", *_COLUMNS


def cells(found: dict[str, float]) -> list[str]:
    """`figures`, as text for the columns of `HEADING` after source and split."""
    row = []
    for pattern in _COLUMNS.values():
        try:
            row.append(pattern.format_map(found).replace(" (0 not answered)", ""))
        except KeyError:
            row.append("-")
    return row
