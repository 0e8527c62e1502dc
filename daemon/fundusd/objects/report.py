"""The structured report: TID 1500."""

import math
from collections.abc import Iterator, Mapping, Sequence

from pydicom import Dataset, uid

from fundus_detector.arrays import Point
from fundus_detector.landmarks import Disc, Fault, Fovea
from fundusd import __version__
from fundusd.analysis.result import Result
from fundusd.objects import codes as c
from fundusd.objects import content
from fundusd.objects.content import CONTEXT, MODIFIER, code, container, number, text
from fundusd.objects.derived import derived
from fundusd.objects.encoding import Encoded, encoded_item, item
from fundusd.objects.origin import Origin, derive_uid

REPORT_CLASSES = {"enhanced": uid.EnhancedSRStorage, "comprehensive": uid.ComprehensiveSRStorage}
_SIDES = {"L": c.LEFT, "R": c.RIGHT}
_FIELDS = {"macula": c.FOVEA, "disc": c.DISC, "other": c.RETINA}
_FAULTS = {
    Fault.TOO_DARK: c.UNDER_EXPOSED,
    Fault.TOO_BRIGHT: c.OVER_EXPOSED,
    Fault.OUT_OF_FOCUS: c.DEFOCUS,
    Fault.BADLY_POSITIONED: c.POSITIONING,
}


def build_report(
    origin: Origin, result: Result, report_class: str, predecessor: Mapping[str, str] | None
) -> Dataset:
    """`predecessor` is the stored description of the report that this one replaces."""
    algorithm = [
        text(c.ALGORITHM_NAME, f"fundusd {result.landmarks.method}", MODIFIER),
        text(c.ALGORITHM_VERSION, f"{__version__} {result.landmarks.model}", MODIFIER),
    ]
    children = [
        code(c.LANGUAGE, c.ENGLISH, MODIFIER),
        code(c.OBSERVER_TYPE, c.DEVICE, CONTEXT),
        content.uid_reference(c.DEVICE_UID, derive_uid(origin.installation)),
        text(c.DEVICE_NAME, "fundusd", CONTEXT),
        code(c.PROCEDURE_REPORTED, c.IMAGING_PROCEDURE, MODIFIER),
        container(
            c.IMAGE_LIBRARY, [container(c.IMAGE_LIBRARY_GROUP, [content.image(origin.reference)])]
        ),
    ]
    if groups := list(_Groups(origin, result)):
        children.append(container(c.MEASUREMENTS, [*algorithm, *groups]))
        algorithm = []
    if evaluations := list(_evaluations(result)):
        children.append(container(c.EVALUATIONS, [*algorithm, *evaluations]))
    report = derived(
        origin,
        "report",
        REPORT_CLASSES[report_class],
        CodingSchemeIdentificationSequence=[
            item(CodingSchemeDesignator=c.PRIVATE_SCHEME, CodingSchemeName="fundusd codes")
        ],
        ReferencedPerformedProcedureStepSequence=[],
        PerformedProcedureCodeSequence=[],
        CompletionFlag="COMPLETE",
        VerificationFlag="UNVERIFIED",
        CurrentRequestedProcedureEvidenceSequence=_in_study(
            origin, origin.source_uid("SeriesInstanceUID"), origin.reference
        ),
        ValueType="CONTAINER",
        ConceptNameCodeSequence=c.REPORT,
        ContinuityOfContent="SEPARATE",
        ContentTemplateSequence=content.template("1500"),
        ContentSequence=children,
    )
    if predecessor:
        reference = encoded_item(
            ReferencedSOPClassUID=predecessor["sop_class_uid"],
            ReferencedSOPInstanceUID=predecessor["sop_instance_uid"],
        )
        report.PredecessorDocumentsSequence = _in_study(
            origin, predecessor["series_uid"], reference
        )
    return report


def _in_study(origin: Origin, series_uid: str, reference: Encoded) -> list[Dataset]:
    series = item(SeriesInstanceUID=series_uid, ReferencedSOPSequence=[reference])
    return [
        item(
            StudyInstanceUID=origin.source_uid("StudyInstanceUID"),
            ReferencedSeriesSequence=[series],
        )
    ]


class _Groups:
    """The measurement groups of one result."""

    def __init__(self, origin: Origin, result: Result) -> None:
        self._origin, self._result = origin, result

    def __iter__(self) -> Iterator[Encoded]:
        found = self._result.landmarks
        if disc := found.disc:
            yield self._centre("disc", c.DISC, disc)
            if not disc.outline_estimated:
                size = number(c.DIAMETER, disc.diameter, c.PIXELS)
                yield self._region("disc outline", c.DISC, [*disc.outline, disc.outline[0]], size)
        if found.fovea:
            yield self._centre("fovea", c.FOVEA, found.fovea)
        halves = found.arch.halves if found.arch else ()
        for half, where in zip(halves, (c.SUPERIOR, c.INFERIOR), strict=False):
            if half:
                site = self._site(code(c.TOPOGRAPHY, where, MODIFIER))
                parts = [self._coordinates(half), site]
                yield self._group(f"{where.meaning.lower()} arch", c.ARCH, parts, "1410")
        if gap := found.disc_fovea:
            measures = [
                number(c.DISTANCE, gap.pixels, c.PIXELS),
                number(c.IN_DISC_DIAMETERS, gap.disc_diameters, c.RATIO, 2),
            ]
            if gap.degrees is not None:
                measures.append(number(c.ANGLE, gap.degrees, c.DEGREES))
            yield self._group("disc to fovea", c.RETINA, measures)
        if side := found.side:
            seen = code(c.LATERALITY, _SIDES[side.value])
            yield self._group("side from the pixels", c.EYE, [_certainty(side.confidence), seen])

    def _centre(self, name: str, finding: c.Code, landmark: Disc | Fovea) -> Encoded:
        certainty = _certainty(landmark.confidence)
        if landmark.in_view:
            return self._region(name, finding, [landmark.point], certainty)
        column = number(c.ESTIMATED_COLUMN, landmark.x + 0.5, c.PIXELS)
        row = number(c.ESTIMATED_ROW, landmark.y + 0.5, c.PIXELS)
        return self._group(name, finding, [column, row, certainty])

    def _region(
        self, name: str, finding: c.Code, points: Sequence[Point], measure: Encoded
    ) -> Encoded:
        purpose = code(c.PURPOSE_OF_REGION, c.CENTRE if len(points) == 1 else c.OUTLINE)
        parts = [purpose, self._coordinates(points), self._site(), measure]
        return self._group(name, finding, parts, "1410")

    def _coordinates(self, points: Sequence[Point]) -> Encoded:
        source = content.image(self._origin.reference, c.SOURCE, "SELECTED FROM")
        size = self._result.width, self._result.height
        return content.coordinates(c.IMAGE_REGION, points, size, source)

    def _site(self, *modifiers: Encoded) -> Encoded:
        # A side in dispute is stated twice elsewhere, and given to no finding.
        seen, disputed = self._result.landmarks.side, self._result.side_disputed
        side = [code(c.LATERALITY, _SIDES[seen.value], MODIFIER)] if seen and not disputed else []
        return code(c.FINDING_SITE, c.EYE, MODIFIER, (*side, *modifiers))

    def _group(
        self, name: str, finding: c.Code, children: list[Encoded], tid: str = "1501"
    ) -> Encoded:
        head = [
            text(c.TRACKING_IDENTIFIER, name, CONTEXT),
            content.uid_reference(c.TRACKING_UID, self._origin.instance_uid(name)),
            code(c.FINDING, finding),
        ]
        return container(c.GROUP, [*head, *children], tid)


def _certainty(confidence: float) -> Encoded:
    return number(c.CERTAINTY, math.floor(confidence * 1000) / 10, c.PERCENT)


def _evaluations(result: Result) -> Iterator[Encoded]:
    found = result.landmarks
    if found.fault:
        yield code(c.QUALITY_ASSESSMENT, c.UNUSABLE)
        yield code(c.QUALITY_FINDING, _FAULTS[found.fault])
    if found.field:
        yield code(c.CENTRED_ON, _FIELDS[found.field])
    if result.header_side:
        yield code(c.HEADER_LATERALITY, _SIDES[result.header_side])
    if result.reason:
        yield text(c.COMMENT, result.reason)
