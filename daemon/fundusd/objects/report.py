"""The structured report: TID 1500."""

from collections.abc import Iterator, Mapping

from pydicom import Dataset

from fundus_detector.landmarks import Fault
from fundusd import __version__
from fundusd.analysis.result import Result
from fundusd.objects import codes as c
from fundusd.objects import content
from fundusd.objects.content import CONTEXT, MODIFIER, code, container, text
from fundusd.objects.derived import new_object
from fundusd.objects.encoding import Encoded, encoded_item, item
from fundusd.objects.kinds import REPORT_CLASSES
from fundusd.objects.measurements import SIDES, measurement_groups
from fundusd.objects.origin import Origin, derive_uid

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
    """Build the report. `predecessor` is the stored description of the one that it replaces."""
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
        container(c.MEASUREMENTS, [*algorithm, *measurement_groups(origin, result)]),
    ]
    if evaluations := list(_evaluations(result)):
        children.append(container(c.EVALUATIONS, evaluations))
    report = new_object(
        origin,
        result,
        "report",
        SOPClassUID=REPORT_CLASSES[report_class],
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


def _evaluations(result: Result) -> Iterator[Encoded]:
    found = result.landmarks
    if found.fault:
        yield code(c.QUALITY_ASSESSMENT, c.UNUSABLE)
        yield code(c.QUALITY_FINDING, _FAULTS[found.fault])
    if quality := found.quality:
        yield code(c.CLEAR, c.YES if quality.clear else c.NO)
        yield code(c.POSITIONED, c.YES if quality.positioned else c.NO)
        # This container of TID 1500 takes codes and text, but no number.
        yield text(c.QUALITY_SCORE, f"{100 * quality.score:.0f} %")
        if quality.advice:
            yield text(c.ADVICE, quality.advice.value)
    if found.field:
        yield code(c.CENTRED_ON, _FIELDS[found.field])
    if result.header_side:
        yield code(c.HEADER_LATERALITY, SIDES[result.header_side])
    if result.reason:
        yield text(c.COMMENT, result.reason)
