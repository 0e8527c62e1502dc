"""A JPEG as a fundus camera would send it, for the demo, the tests and the benchmarks."""

from typing import Any

from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate

from fundusd.images.jpeg import read_frame
from fundusd.objects import codes as c
from fundusd.objects.encoding import item


def wrap_jpeg(jpeg: bytes, **attributes: Any) -> Dataset:
    """An Ophthalmic Photography object in a study of its own. `attributes` replace its own."""
    frame = read_frame(jpeg)
    usual = {
        "SOPClassUID": uid.OphthalmicPhotography8BitImageStorage,
        "SOPInstanceUID": uid.generate_uid(None),
        "SeriesInstanceUID": uid.generate_uid(None),
        "StudyInstanceUID": uid.generate_uid(None),
        "PatientName": "Demo^Retina",
        "PatientID": "DEMO",
        "PatientBirthDate": "",
        "PatientSex": "",
        "StudyID": "1",
        "StudyDate": "20270101",
        "StudyTime": "120000",
        "AccessionNumber": "",
        "ReferringPhysicianName": "",
        "Modality": "OP",
        "Manufacturer": "",
        "SeriesNumber": 1,
        "InstanceNumber": 1,
        "ImageType": ["ORIGINAL", "PRIMARY"],
        "AnatomicRegionSequence": c.RETINA,
        "BurnedInAnnotation": "NO",
        "LossyImageCompression": "01",
        "NumberOfFrames": 1,
        "Rows": frame.height,
        "Columns": frame.width,
        "SamplesPerPixel": 3,
        "PhotometricInterpretation": "YBR_FULL_422",
        "PlanarConfiguration": 0,
        "BitsAllocated": 8,
        "BitsStored": 8,
        "HighBit": 7,
        "PixelRepresentation": 0,
    }
    dataset = item(**usual | attributes)
    dataset.add_new("PixelData", "OB", encapsulate([jpeg]))
    dataset["PixelData"].is_undefined_length = True
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    return dataset
