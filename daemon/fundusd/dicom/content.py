"""The content items that a structured report is made of."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydicom import Dataset

from fundus_detector.arrays import Array, Point
from fundusd.dicom.concepts import Code
from fundusd.dicom.derived import item

CONTAINS, MODIFIER, CONTEXT = "CONTAINS", "HAS CONCEPT MOD", "HAS OBS CONTEXT"


def _content(
    relation: str, kind: str, name: Code | None, children: Sequence[Dataset] = (), **value: Any
) -> Dataset:
    if name:
        value["ConceptNameCodeSequence"] = name
    if children:
        value["ContentSequence"] = list(children)
    return item(RelationshipType=relation, ValueType=kind, **value)


def template(number: str) -> list[Dataset]:
    return [item(MappingResource="DCMR", TemplateIdentifier=number)]


def container(name: Code, children: Sequence[Dataset], tid: str | None = None) -> Dataset:
    extra = {"ContentTemplateSequence": template(tid)} if tid else {}
    return _content(CONTAINS, "CONTAINER", name, children, ContinuityOfContent="SEPARATE", **extra)


def code(
    name: Code, value: Code, relation: str = CONTAINS, children: Sequence[Dataset] = ()
) -> Dataset:
    return _content(relation, "CODE", name, children, ConceptCodeSequence=value)


def text(name: Code, value: str, relation: str = CONTAINS) -> Dataset:
    return _content(relation, "TEXT", name, TextValue=value)


def uid_reference(name: Code, value: str) -> Dataset:
    return _content(CONTEXT, "UIDREF", name, UID=value)


def number(name: Code, value: float, unit: Code, places: int = 1) -> Dataset:
    measured = item(NumericValue=f"{value:.{places}f}", MeasurementUnitsCodeSequence=unit)
    return _content(CONTAINS, "NUM", name, MeasuredValueSequence=[measured])


def image(reference: Dataset, name: Code | None = None, relation: str = CONTAINS) -> Dataset:
    return _content(relation, "IMAGE", name, ReferencedSOPSequence=[reference])


def coordinates(
    name: Code, points: Sequence[Point], size: tuple[int, int], source: Dataset
) -> Dataset:
    kind = "POINT" if len(points) == 1 else "POLYLINE"
    return _content(
        CONTAINS, "SCOORD", name, [source], GraphicType=kind, GraphicData=graphic_data(points, size)
    )


def graphic_data(points: Sequence[Point], size: tuple[int, int]) -> Array:
    """DICOM puts a pixel's centre at its index plus a half, and allows nothing off the image."""
    return np.asarray((np.array(points) + 0.5).clip(0, size))
