"""The content items that a structured report is made of.

Each is encoded as it is made, so that those which recur in every report are encoded only once.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from fundus_detector.arrays import Array, Point
from fundusd.objects.codes import Code
from fundusd.objects.encoding import Encoded, encoded_item

CONTAINS, MODIFIER, CONTEXT = "CONTAINS", "HAS CONCEPT MOD", "HAS OBS CONTEXT"


def _content(
    relation: str, kind: str, name: Code | None, children: Sequence[Encoded] = (), **value: Any
) -> Encoded:
    if name:
        value["ConceptNameCodeSequence"] = name
    if children:
        value["ContentSequence"] = list(children)
    return encoded_item(RelationshipType=relation, ValueType=kind, **value)


@lru_cache
def template(number: str) -> tuple[Encoded]:
    """Name a template of PS3.16, as a Content Template Sequence."""
    return (encoded_item(MappingResource="DCMR", TemplateIdentifier=number),)


def container(name: Code, children: Sequence[Encoded], tid: str | None = None) -> Encoded:
    """Make a CONTAINER, which follows the template `tid` if that is given."""
    extra = {"ContentTemplateSequence": template(tid)} if tid else {}
    return _content(CONTAINS, "CONTAINER", name, children, ContinuityOfContent="SEPARATE", **extra)


@lru_cache
def code(
    name: Code, value: Code, relation: str = CONTAINS, children: tuple[Encoded, ...] = ()
) -> Encoded:
    """Make a CODE."""
    return _content(relation, "CODE", name, children, ConceptCodeSequence=value)


@lru_cache
def text(name: Code, value: str, relation: str = CONTAINS) -> Encoded:
    """Make a TEXT."""
    return _content(relation, "TEXT", name, TextValue=value)


def uid_reference(name: Code, value: str) -> Encoded:
    """Make a UIDREF."""
    return _content(CONTEXT, "UIDREF", name, UID=value)


def number(name: Code, value: float, unit: Code, *evidence: Encoded, places: int = 1) -> Encoded:
    """Make a NUM. `evidence` is the coordinates that it is inferred from."""
    measured = encoded_item(NumericValue=f"{value:.{places}f}", MeasurementUnitsCodeSequence=unit)
    return _content(CONTAINS, "NUM", name, evidence, MeasuredValueSequence=[measured])


@lru_cache
def image(reference: Encoded, name: Code | None = None, relation: str = CONTAINS) -> Encoded:
    """Make an IMAGE."""
    return _content(relation, "IMAGE", name, ReferencedSOPSequence=[reference])


def coordinates(relation: str, name: Code, shape: str, points: Array, source: Encoded) -> Encoded:
    """Make a SCOORD of one Graphic Type, from `graphic_data` on the image `source`."""
    return _content(relation, "SCOORD", name, [source], GraphicType=shape, GraphicData=points)


def graphic_data(points: Sequence[Point], size: tuple[int, int]) -> Array:
    """Convert points to DICOM's: a pixel's centre is its index plus a half, none off the image."""
    return np.asarray((np.array(points) + 0.5).clip(0, size))
