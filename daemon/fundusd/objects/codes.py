"""The codes in fundusd's objects.

They are spelt out because importing pydicom's dictionary of all codes would cost every worker
time and memory. A test holds each standard code to that dictionary.
"""

from typing import NamedTuple

PRIVATE_SCHEME = "99FUNDUSD"


class Code(NamedTuple):
    """A coded concept."""

    value: str
    scheme_designator: str
    meaning: str


REPORT = Code("126000", "DCM", "Imaging Measurement Report")
LANGUAGE = Code("121049", "DCM", "Language of Content Item and Descendants")
ENGLISH = Code("en", "RFC5646", "English")
OBSERVER_TYPE = Code("121005", "DCM", "Observer Type")
DEVICE = Code("121007", "DCM", "Device")
DEVICE_UID = Code("121012", "DCM", "Device Observer UID")
DEVICE_NAME = Code("121013", "DCM", "Device Observer Name")
PROCEDURE_REPORTED = Code("121058", "DCM", "Procedure reported")
IMAGING_PROCEDURE = Code("363679005", "SCT", "Imaging procedure")
IMAGE_LIBRARY = Code("111028", "DCM", "Image Library")
IMAGE_LIBRARY_GROUP = Code("126200", "DCM", "Image Library Group")
MEASUREMENTS = Code("126010", "DCM", "Imaging Measurements")
GROUP = Code("125007", "DCM", "Measurement Group")
EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
TRACKING_IDENTIFIER = Code("112039", "DCM", "Tracking Identifier")
TRACKING_UID = Code("112040", "DCM", "Tracking Unique Identifier")
FINDING = Code("121071", "DCM", "Finding")
FINDING_SITE = Code("363698007", "SCT", "Finding Site")
IMAGE_REGION = Code("111030", "DCM", "Image Region")
PURPOSE_OF_REGION = Code("130400", "DCM", "Geometric purpose of region")
SOURCE_OF_MEASUREMENT = Code("121112", "DCM", "Source of Measurement")
SOURCE = Code("260753009", "SCT", "Source")
COMMENT = Code("121106", "DCM", "Comment")
ALGORITHM_NAME = Code("111001", "DCM", "Algorithm Name")
ALGORITHM_VERSION = Code("111003", "DCM", "Algorithm Version")

DISC = Code("81016008", "SCT", "Optic nerve head")
FOVEA = Code("67046006", "SCT", "Fovea centralis")
RETINA = Code("5665001", "SCT", "Retina")
EYE = Code("81745001", "SCT", "Eye")
LATERALITY = Code("272741003", "SCT", "Laterality")
LEFT = Code("7771000", "SCT", "Left")
RIGHT = Code("24028007", "SCT", "Right")
TOPOGRAPHY = Code("106233006", "SCT", "Topographical modifier")
SUPERIOR = Code("264217000", "SCT", "Superior")
INFERIOR = Code("261089000", "SCT", "Inferior")
CENTRE = Code("111010", "DCM", "Center")
OUTLINE = Code("111041", "DCM", "Outline")
DIAMETER = Code("81827009", "SCT", "Diameter")
HEIGHT = Code("121207", "DCM", "Height")
DISTANCE = Code("121206", "DCM", "Distance")
ANGLE = Code("110859", "DCM", "Angle")
CERTAINTY = Code("111012", "DCM", "Certainty of Finding")

QUALITY_ASSESSMENT = Code("111050", "DCM", "Quality Assessment")
UNUSABLE = Code("111235", "DCM", "Unusable - Quality renders image unusable")
QUALITY_FINDING = Code("111052", "DCM", "Quality Finding")
UNDER_EXPOSED = Code("111211", "DCM", "Under exposed")
OVER_EXPOSED = Code("111212", "DCM", "Over exposed")
POSITIONING = Code("111209", "DCM", "Positioning")
YES = Code("373066001", "SCT", "Yes")
NO = Code("373067005", "SCT", "No")

ANATOMICAL_STRUCTURE = Code("91723000", "SCT", "Anatomical Structure")
SEGMENTATION = Code("113076", "DCM", "Segmentation")
SOURCE_IMAGE = Code("121322", "DCM", "Source image for image processing operation")

PIXELS = Code("{pixels}", "UCUM", "pixels")
DEGREES = Code("deg", "UCUM", "degrees")
PERCENT = Code("%", "UCUM", "percent")
RATIO = Code("{ratio}", "UCUM", "ratio")

ARCH = Code("ARCH", PRIVATE_SCHEME, "Temporal venous arch")
DEFOCUS = Code("DEFOCUS", PRIVATE_SCHEME, "Out of focus")
IN_DISC_DIAMETERS = Code("DISTANCE_DD", PRIVATE_SCHEME, "Distance in disc diameters")
ESTIMATED_COLUMN = Code("EST_COLUMN", PRIVATE_SCHEME, "Estimated column, out of view")
ESTIMATED_ROW = Code("EST_ROW", PRIVATE_SCHEME, "Estimated row, out of view")
HEADER_LATERALITY = Code("HEADER_SIDE", PRIVATE_SCHEME, "Laterality in the source header")
CLEAR = Code("CLEAR", PRIVATE_SCHEME, "Sharp and lit well enough")
POSITIONED = Code("POSITIONED", PRIVATE_SCHEME, "Well positioned")
ADVICE = Code("ADVICE", PRIVATE_SCHEME, "Advice to the photographer")
QUALITY_SCORE = Code("QUALITY_SCORE", PRIVATE_SCHEME, "Chance that a grader accepts the photograph")
CENTRED_ON = Code("CENTRED_ON", PRIVATE_SCHEME, "Photograph centred on")
