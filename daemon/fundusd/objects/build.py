"""From a result to the DICOM objects that carry it."""

from collections.abc import Mapping

from pydicom import Dataset

from fundusd.analysis.pipeline import Analysis
from fundusd.objects.origin import Origin
from fundusd.objects.presentation import build_presentation
from fundusd.objects.preview import build_preview
from fundusd.objects.report import build_report
from fundusd.objects.segmentation import build_segmentation


def build_objects(
    analysis: Analysis,
    origin: Origin,
    *,
    mask_margin: float | None = None,
    report_class: str = "enhanced",
    preview: bool = True,
    predecessor: Mapping[str, str] | None = None,
) -> dict[str, Dataset]:
    """Build a photograph's objects, by kind.

    An ungradable photograph gets only a report and a preview, and a skipped one nothing.
    """
    result = analysis.result
    if result.landmarks.status == "skipped":
        return {}
    objects = {"report": build_report(origin, result, report_class, predecessor)}
    if result.landmarks.status == "ok":
        if (mask := result.mask(mask_margin)) is not None:
            objects["mask"] = build_segmentation(origin, result, mask)
        objects["overlay"] = build_presentation(origin, result)
    if preview:
        objects["preview"] = build_preview(origin, analysis)
    return objects
