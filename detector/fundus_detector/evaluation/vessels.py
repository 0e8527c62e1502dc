"""Measuring a vessel map against labelled vessels."""

from pathlib import Path

from sklearn.metrics import roc_auc_score

from fundus_detector.arrays import Array, Pixels
from fundus_detector.field import find_field
from fundus_detector.method import SHIPPED_MODELS
from fundus_detector.regression.model import load_model
from fundus_detector.regression.scene import FIELD_WIDTH
from fundus_detector.vessels.prepare import prepare


def vessel_auc(model: Path | None, rgb: Pixels, truth: Array) -> float:
    """The area under the ROC curve, over the whole field, in the photograph's own pixels."""
    field, size = find_field(rgb), truth.shape[::-1]
    prepared = prepare(rgb, field, FIELD_WIDTH)
    probability = load_model(model or SHIPPED_MODELS)[1].vessels(prepared)
    inside = field.mask(*size) > 0
    return float(
        roc_auc_score(
            truth[inside], prepared.to_source.inverse.resample(probability, *size)[inside]
        )
    )
