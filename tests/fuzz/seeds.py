"""Sound files to damage."""

from pydicom import uid
from tests.rig import camera
from tests.rig.inputs import by_pillow, tiff

from fundusd.objects import codes
from fundusd.objects.encoding import encode, item

SECRET = "Zzyzx"
"""In every seed's patient, and to be in no message."""
HEADER = {
    "PatientName": f"{SECRET}^Ann",
    "PatientID": SECRET,
    "IssuerOfPatientID": "Clinic",
    "PatientBirthDate": "19500101",
    "SpecificCharacterSet": ["", "ISO 2022 IR 87"],
    "ImageType": ["ORIGINAL", "PRIMARY", "", "COLOR"],
    "ImageLaterality": "L",
    "PatientOrientation": ["L", "F"],
    "PixelSpacing": ["0.01", "0.01"],
    "TimezoneOffsetFromUTC": "+0100",
    "AcquisitionDateTime": "20270101120000",
    "AcquisitionDeviceTypeCodeSequence": codes.Code("409898007", "SCT", "Fundus Camera"),
    "OtherPatientIDsSequence": [item(PatientID=SECRET)],
    **{f"{level}InstanceUID": "2.25.1000000001" for level in ("SOP", "Series", "Study")},
}


def small():
    return camera.retina()[::16, ::16].copy()


def dicom_files():
    import imagecodecs

    rgb = small()
    size = {"Rows": len(rgb), "Columns": len(rgb), **HEADER}
    made = [camera.photograph(rgb, **HEADER), camera.native(rgb.astype("u2") << 4, **HEADER)]
    for syntax, stream in {
        uid.JPEGLosslessSV1: imagecodecs.jpeg8_encode(rgb, lossless=True),
        uid.JPEGLSLossless: imagecodecs.jpegls_encode(rgb),
        uid.JPEG2000: imagecodecs.jpeg2k_encode(rgb, codecformat="j2k"),
        uid.HTJ2KLossless: imagecodecs.htj2k_encode(rgb),
    }.items():
        made.append(camera.compressed(bytes(stream), syntax, **size))
    for syntax in (uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian):
        made.append(camera.native(rgb, **HEADER))
        made[-1].file_meta.TransferSyntaxUID = syntax
    made.append(camera.native(rgb, **HEADER))
    made[-1].compress(uid.RLELossless, encoding_plugin="pydicom", generate_instance_uid=False)
    return [*map(encode, made)]


def picture_files():
    rgb = small()
    return [
        *(by_pillow(rgb, kind, 6) for kind in ("JPEG", "PNG", "TIFF", "WEBP", "AVIF")),
        *(by_pillow(rgb, kind) for kind in ("BMP", "PPM", "GIF", "JPEG2000", "TGA")),
        by_pillow(rgb, "JPEG", progressive=True),
        by_pillow(rgb[..., 0], "TIFF", compression="tiff_lzw"),
        tiff((rgb[::4, ::4], {"subfiletype": 1, "subifds": 1}), (rgb, {"compression": "lzw"})),
        tiff((rgb, {"compression": "jpeg", "tile": (16, 16)})),
    ]
