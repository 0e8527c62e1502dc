"""What the cameras send, and what must become of each file."""

from dataclasses import dataclass
from functools import cache

import cv2
from pydicom import uid
from tests.rig import camera

from fundusd.admin.wrap import wrap_jpeg
from fundusd.objects.encoding import encode

SECRETS = "Quenneville", "ZQ7", "19470312"
"""In every patient's name, ID and birth date, and to be in no log."""
KINDS = (
    *("retry", "copy", "correction", "new name", "moved", "reused UID"),
    *("no patient", "own object", "cut off", "sloppy"),
)


@dataclass(frozen=True)
class Shot:
    uid: str
    content: bytes
    patient: str
    fate: str
    """The job's final state, or `held` for one that is done but must never be sent."""
    moved: bool = False
    """It has the pixels of the shot before it, under another patient and new UIDs."""


@cache
def _jpeg(quality=80, other=False):
    rgb = camera.another_picture() if other else camera.retina()
    return camera.jpeg(cv2.resize(rgb, (352, 352), interpolation=cv2.INTER_AREA), quality)


def story(number, kind):
    """The files that come of one photograph, in order."""
    uids = {
        key: f"2.25.{n}{number}"
        for n, key in enumerate(("SOPInstanceUID", "StudyInstanceUID", "SeriesInstanceUID"), 1)
    }

    def shot(fate="done", stream=None, patient=f"ZQ7-{number}", **more):
        person = {
            "PatientID": patient,
            "PatientName": "Quenneville^Test",
            "PatientBirthDate": "19470312",
        }
        stream = camera.commented(stream or _jpeg(), str(number))
        dataset = wrap_jpeg(stream, **uids | person | more)
        moved = dataset.SOPInstanceUID != uids["SOPInstanceUID"]
        return Shot(dataset.SOPInstanceUID, encode(dataset), patient, fate, moved)

    match kind:
        case "retry":
            return [shot(), shot()]
        case "copy":
            return [shot(), shot("skipped", _jpeg(60))]
        case "correction":
            return [shot(), shot(patient=f"ZQ7-{number}-right")]
        case "new name":
            return [shot(), shot(PatientName="Quenneville^Right")]
        case "moved":
            new = {key: f"{value}.1" for key, value in uids.items()}
            return [shot(), shot(patient=f"ZQ7-{number}-right", **new)]
        case "reused UID":
            return [shot(), shot("held", _jpeg(other=True))]
        case "no patient":
            return [shot("held", patient="")]
        case "own object":
            equipment = dict.fromkeys(("Manufacturer", "ManufacturerModelName"), "fundusd")
            return [shot("skipped", SOPClassUID=uid.SecondaryCaptureImageStorage, **equipment)]
        case "cut off":
            return [shot("failed", _jpeg()[:4000])]
        case "sloppy":
            # Values that make pydicom warn, and quote them.
            name = b"Quenneville\xff^" + b"x" * 80
            return [
                shot(
                    PatientName=name,
                    PatientBirthDate="19470312x",
                    SpecificCharacterSet="ISO_IR 192",
                )
            ]
        case "CRASH" | "HANG":
            return [shot("failed", camera.poisoned(kind))]
    return [shot()]
