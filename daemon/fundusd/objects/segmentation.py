"""The disc's mask, as a binary Segmentation."""

from pydicom import Dataset, uid
from pydicom.tag import Tag

from fundus_detector.landmarks import Disc
from fundus_detector.mask import Mask
from fundus_detector.overlay import COLOURS
from fundusd.analysis.result import Result
from fundusd.header import pixel_spacing
from fundusd.objects import codes as c
from fundusd.objects.colours import cielab
from fundusd.objects.derived import new_object
from fundusd.objects.encoding import item
from fundusd.objects.inherited import lossy_history, patient_orientation
from fundusd.objects.origin import Origin


def build_segmentation(origin: Origin, result: Result, mask: Mask) -> Dataset:
    """Build a Segmentation of one frame, the size of the source."""
    header, dimension = origin.header, origin.instance_uid("dimension")
    segment = item(
        SegmentNumber=1,
        SegmentLabel="Optic disc",
        SegmentDescription=_description(result.landmarks.disc),
        RecommendedDisplayCIELabValue=list(cielab(COLOURS["disc"])),
        SegmentAlgorithmType="AUTOMATIC",
        SegmentAlgorithmName=f"fundusd {result.landmarks.model}",
        SegmentedPropertyCategoryCodeSequence=c.ANATOMICAL_STRUCTURE,
        SegmentedPropertyTypeCodeSequence=c.DISC,
    )
    source = origin.reference_with(
        PurposeOfReferenceCodeSequence=c.SOURCE_IMAGE, SpatialLocationsPreserved="YES"
    )
    frame = item(
        DerivationImageSequence=[
            item(DerivationCodeSequence=c.SEGMENTATION, SourceImageSequence=[source])
        ],
        FrameContentSequence=[item(DimensionIndexValues=1)],
        SegmentIdentificationSequence=[item(ReferencedSegmentNumber=1)],
    )
    bits = mask.bits()
    # OHIF goes blank without a thickness and an orientation, and highdicom then wants a spacing. A
    # position or a frame of reference is not made up: viewers would draw it on the other eye too.
    spacing = pixel_spacing(header) or [str(result.landmarks.pixel_aspect), "1"]
    shared = item(
        PixelMeasuresSequence=[item(SliceThickness=1, PixelSpacing=spacing)],
        PlaneOrientationSequence=[item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
    )
    dataset = new_object(
        origin,
        result,
        "mask",
        ImageType=["DERIVED", "PRIMARY"],
        PatientOrientation=patient_orientation(header),
        ContentLabel="OPTIC_DISC",
        ContentDescription="Optic disc, found by software and unverified",
        ContentCreatorName="",
        SegmentationType="BINARY",
        SegmentSequence=[segment],
        **lossy_history(header),
        ReferencedSeriesSequence=[origin.series_reference("ReferencedInstanceSequence")],
        DimensionOrganizationSequence=[item(DimensionOrganizationUID=dimension)],
        DimensionIndexSequence=[
            item(
                DimensionOrganizationUID=dimension,
                DimensionIndexPointer=Tag("ReferencedSegmentNumber"),
                FunctionalGroupPointer=Tag("SegmentIdentificationSequence"),
            )
        ],
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=[frame],
        NumberOfFrames=1,
        Rows=result.height,
        Columns=result.width,
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        BitsAllocated=1,
        BitsStored=1,
        HighBit=0,
        PixelRepresentation=0,
    )
    dataset.add_new("PixelData", "OB", bits + b"\0" * (len(bits) % 2))
    # Deflating makes the stored file some 300 times smaller.
    dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    return dataset


def _description(disc: Disc | None) -> str:
    if disc is None:
        return "Out of view"
    if disc.outline_estimated:
        return "Estimated circle"
    return "Outline and margin" if disc.whole else "Completed outline and margin"
