"""Reading fundusd's objects with highdicom, which had no part in writing them."""

import highdicom
import numpy as np


def groups(report):
    """Each measurement group of a report, by its tracking identifier."""
    content = highdicom.sr.MeasurementReport.from_sequence([report])
    found = *content.get_planar_roi_measurement_groups(), *content.get_image_measurement_groups()
    return {group.tracking_identifier: group for group in found}


def point(group):
    """With pixel centres at whole numbers."""
    return tuple(group.roi.value[0] - 0.5)


def numbers(group):
    return {measure.name.meaning: measure.value for measure in group.get_measurements()}


def mask(segmentation, source_uid):
    read = highdicom.seg.Segmentation.from_dataset(segmentation)
    return np.asarray(read.get_pixels_by_source_instance([source_uid])[0, ..., 0], bool)


def statements(item):
    """Every coded or text statement in a report, as (name, value)."""
    for child in item.get("ContentSequence", []):
        if child.ValueType in ("CODE", "TEXT"):
            value = child.get("TextValue") or child.ConceptCodeSequence[0].CodeMeaning
            yield child.ConceptNameCodeSequence[0].CodeMeaning, value
        yield from statements(child)
