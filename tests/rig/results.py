"""Results of every kind, and the objects that are built from them."""

import io
from dataclasses import replace

from pydicom import dcmread
from tests.rig import camera

from fundus_detector import Disc, Fovea, Landmarks, Side
from fundus_detector.landmarks import Arch, Fault, circle
from fundus_detector.transform import Transform
from fundusd.analysis.pipeline import Analysis
from fundusd.analysis.result import Result
from fundusd.images.photograph import Photograph
from fundusd.objects.build import build_objects
from fundusd.objects.encoding import as_sent, encode
from fundusd.objects.origin import Origin

FOUND = Landmarks(
    "ok",
    "network",
    "network-test",
    field="macula",
    field_width=690,
    disc=Disc(110, 320, 0.99, True, 100, circle((110, 320), 50)),
    fovea=Fovea(350, 390, 0.9, True),
    arch=Arch(((120, 271), (200, 150), (350, 140)), ((120, 369), (200, 560), (350, 600))),
    side=Side("L", 0.99),
)
RESULTS = {
    "whole": FOUND,
    "fovea off the image": replace(FOUND, fovea=Fovea(-80, 300, 0.7, False)),
    "disc at the edge": replace(
        FOUND, disc=Disc(2, 320, 0.9, True, 100, circle((2, 320), 50), whole=False)
    ),
    "disc past the edge": replace(
        FOUND, disc=Disc(-9, 320, 0.9, False, 100, circle((-9, 320), 50), whole=False)
    ),
    "turned": replace(FOUND, side=None, arch=None, down=None, reason="it is turned"),
    "half an arch": replace(FOUND, arch=Arch((), FOUND.arch.inferior)),
    "disc estimated": replace(FOUND, disc=Disc.circular((110, 320), 100, 0.9)),
    "disc out of view": replace(FOUND, disc=None, disc_out_of_view=True, reason="no disc"),
    "disc unknown": replace(FOUND, disc=None, side=None, reason="the disc is not clear"),
    **{
        fault: Landmarks("ungradable", "network", "network-test", fault.value, fault)
        for fault in Fault
    },
}


def built(landmarks=FOUND, header=None, side=None, installation="site", place=1, **options):
    """The objects as a PACS gets them, by kind."""
    header = dcmread(io.BytesIO(encode(header or camera.photograph())))
    photograph = Photograph(camera.retina(), Transform(), camera.SIZE, camera.SIZE, header)
    analysis = Analysis(photograph, Result(landmarks, camera.SIZE, camera.SIZE, side))
    objects = build_objects(analysis, Origin(header, installation, place=place), **options)
    return {
        kind: dcmread(io.BytesIO(encode(as_sent(dataset)))) for kind, dataset in objects.items()
    }
