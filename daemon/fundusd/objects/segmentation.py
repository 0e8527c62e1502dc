"""The disc's mask, as a binary Segmentation."""

from pydicom import Dataset, uid
from pydicom.tag import Tag

from fundus_detector.overlay import Mask
from fundusd.analysis.result import Result
from fundusd.header import text
from fundusd.objects import codes as c
from fundusd.objects.derived import derived
from fundusd.objects.encoding import item
from fundusd.objects.origin import Origin


def build_segmentation(origin: Origin, result: Result, mask: Mask) -> Dataset:
    disc, dimension = result.landmarks.disc, origin.instance_uid("dimension")
    shape = (
        "Out of view"
        if not disc
        else "Estimated circle"
        if disc.outline_estimated
        else "Outline and margin"
    )
    segment = item(
        SegmentNumber=1,
        SegmentLabel="Optic disc",
        SegmentDescription=shape,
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
    dataset = derived(
        origin,
        "mask",
        uid.SegmentationStorage,
        ImageType=["DERIVED", "PRIMARY"],
        PatientOrientation="",
        ContentLabel="OPTIC_DISC",
        ContentDescription="Optic disc, found by software and unverified",
        ContentCreatorName="",
        SegmentationType="BINARY",
        SegmentSequence=[segment],
        LossyImageCompression="01"
        if text(origin.header, "LossyImageCompression") == "01"
        else "00",
        ReferencedSeriesSequence=[origin.series_reference("ReferencedInstanceSequence")],
        DimensionOrganizationSequence=[item(DimensionOrganizationUID=dimension)],
        DimensionIndexSequence=[
            item(
                DimensionOrganizationUID=dimension,
                DimensionIndexPointer=Tag("ReferencedSegmentNumber"),
                FunctionalGroupPointer=Tag("SegmentIdentificationSequence"),
            )
        ],
        SharedFunctionalGroupsSequence=[item()],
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
