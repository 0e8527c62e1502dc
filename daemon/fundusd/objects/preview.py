"""The picture with its marks burnt in, for viewers that show no presentation state."""

from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from fundus_detector.arrays import Pixels
from fundus_detector.overlay import CAPTION
from fundusd.header import text
from fundusd.images.jpeg import encode_picture
from fundusd.objects.derived import derived
from fundusd.objects.origin import Origin


def build_preview(origin: Origin, picture: Pixels) -> Dataset:
    dataset = derived(
        origin,
        "preview",
        uid.SecondaryCaptureImageStorage,
        Laterality="",
        ImageType=["DERIVED", "SECONDARY"],
        ConversionType="WSD",
        PatientOrientation="",
        DerivationDescription=CAPTION,
        SourceImageSequence=[origin.reference],
        # The caption says nothing of the patient, but the camera may have.
        BurnedInAnnotation="NO" if text(origin.header, "BurnedInAnnotation") == "NO" else "YES",
        LossyImageCompression="01",
        LossyImageCompressionMethod="ISO_10918_1",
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
    dataset.add_new("PixelData", "OB", encapsulate([encode_picture(picture)]))
    dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    return dataset
