"""The picture with its marks burnt in: the one object that every viewer shows."""

from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from fundus_detector.overlay import DISCLAIMER
from fundusd.analysis.pipeline import Analysis
from fundusd.header import text
from fundusd.images.jpeg import encode_picture
from fundusd.objects.derived import new_object
from fundusd.objects.inherited import colour_profile, lossy_history, patient_orientation
from fundusd.objects.origin import Origin


def build_preview(origin: Origin, analysis: Analysis) -> Dataset:
    """Build a Secondary Capture image. Its pixels are square, whatever the source's are."""
    header, result = origin.header, analysis.result
    picture = result.picture(analysis.photograph)
    jpeg = encode_picture(picture)
    dataset = new_object(
        origin,
        result,
        "preview",
        Laterality=result.side or "",
        ImageType=["DERIVED", "SECONDARY"],
        ConversionType="WSD",
        PatientOrientation=patient_orientation(header),
        DerivationDescription=DISCLAIMER,
        SourceImageSequence=[origin.reference],
        # The caption says nothing of the patient, but the camera may have.
        BurnedInAnnotation="NO" if text(header, "BurnedInAnnotation") == "NO" else "YES",
        **lossy_history(header, picture.size / len(jpeg)),
        **colour_profile(header),
        Rows=picture.shape[0],
        Columns=picture.shape[1],
        SamplesPerPixel=3,
        PhotometricInterpretation="YBR_FULL_422",
        PlanarConfiguration=0,
        BitsAllocated=8,
        BitsStored=8,
        HighBit=7,
        PixelRepresentation=0,
    )
    dataset.add_new("PixelData", "OB", encapsulate([jpeg]))
    dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    return dataset
