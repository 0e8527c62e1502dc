"""The given photographs, in each size and form that is timed."""

import itertools
import math
from functools import cache

import cv2
import imagecodecs
from pydicom import uid
from tests.rig import camera

from fundusd.admin.wrap import wrap_jpeg
from fundusd.batch.evaluation import read_labelled

MEGAPIXELS = 0.3, 12, 50
FORMS = "JPEG", "uncompressed", "JPEG 2000"


class Samples:
    def __init__(self, photographs, scratch):
        self._photographs, self.scratch = photographs, scratch
        self._numbers, self._dataset = itertools.count(), cache(self._dataset)

    def folder(self):
        return self.scratch / str(next(self._numbers))

    def jpegs(self, count, megapixels=12):
        """A folder of so many image files, which repeat if there are too few."""
        (folder := self.folder()).mkdir()
        for number in range(count):
            (folder / f"{number:06}.jpg").symlink_to(self.jpeg(number, megapixels))
        return folder

    def jpeg(self, number, megapixels=12):
        """A JPEG that has about that size already is left as its camera wrote it."""
        number %= len(self._photographs)
        path = self.scratch / f"{number}-{megapixels}.jpg"
        if not path.exists():
            rgb, content = read_labelled(source := self._photographs[number]), source.read_bytes()
            scale = math.sqrt(megapixels * 3e6 / rgb.size)
            if abs(scale - 1) > 0.05 or not content.startswith(b"\xff\xd8"):
                method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
                content = camera.jpeg(
                    cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=method)
                )
            path.write_bytes(content)
        return path

    def dicoms(self, count, megapixels=12, form="JPEG"):
        """Files with UIDs of their own."""
        folder, kinds = self.folder(), 1 if form != "JPEG" or megapixels > 12 else 100
        return [
            camera.save(
                camera.changed(
                    self._dataset(n % kinds, megapixels, form),
                    SOPInstanceUID=uid.generate_uid(None),
                    StudyInstanceUID=uid.generate_uid(None),
                ),
                folder / f"{n}.dcm",
            )
            for n in range(count)
        ]

    def _dataset(self, number, megapixels, form):
        if form == "JPEG":
            return wrap_jpeg(self.jpeg(number, megapixels).read_bytes())
        rgb = read_labelled(self.jpeg(number, megapixels))
        if form == "uncompressed":
            return camera.native(rgb)
        stream = imagecodecs.jpeg2k_encode(rgb, codecformat="J2K", reversible=True, mct=True)
        layout = {"Rows": len(rgb), "Columns": rgb.shape[1], "PhotometricInterpretation": "YBR_RCT"}
        return camera.compressed(stream, uid.JPEG2000Lossless, **layout)
