"""Which way up a DICOM photograph is stored."""

from pydicom import Dataset

from fundus_detector.transform import UPRIGHT, Axes
from fundusd.header import values

_DIRECTIONS = {"L": (1.0, 0.0), "R": (-1.0, 0.0), "F": (0.0, 1.0), "H": (0.0, -1.0)}
"""As they lie in an upright photograph, which is taken facing the patient."""


def patient_axes(header: Dataset) -> Axes:
    """The directions in the pixels of the patient's left and feet, by Patient Orientation.

    That attribute names where the rows run and then the columns, each with its main direction
    first (PS3.3 C.7.6.1.1.1). One that is missing, or names no view of an eye, says nothing.
    """
    match [_DIRECTIONS.get(value[:1].upper()) for value in values(header, "PatientOrientation")]:
        case [(a, b), (c, d)] if a * c + b * d == 0:
            return (a, c), (b, d)
    return UPRIGHT
