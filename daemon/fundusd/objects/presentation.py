"""The overlay, as a Color Softcopy Presentation State."""

from functools import cache

import cv2
import numpy as np
from PIL import ImageCms
from pydicom import Dataset, uid

from fundus_detector import overlay
from fundusd.analysis.result import Result
from fundusd.objects.content import graphic_data
from fundusd.objects.derived import derived
from fundusd.objects.encoding import item
from fundusd.objects.origin import Origin


def build_presentation(origin: Origin, result: Result) -> Dataset:
    size = result.width, result.height
    lines: dict[overlay.Layer, list[Dataset]] = {}
    for shape in overlay.shapes(result.landmarks, *size):
        line = item(
            GraphicAnnotationUnits="PIXEL",
            GraphicDimensions=2,
            NumberOfGraphicPoints=len(shape.points),
            GraphicData=graphic_data(shape.points, size),
            GraphicType="POLYLINE",
        )
        if shape.points[0] == shape.points[-1]:
            line.GraphicFilled = "N"
        lines.setdefault(shape.layer, []).append(line)
    caption = item(
        UnformattedTextValue="\r\n".join(overlay.caption(result.landmarks, result.header_side)),
        BoundingBoxAnnotationUnits="PIXEL",
        BoundingBoxTopLeftHandCorner=[0.01 * result.width, 0.85 * result.height],
        BoundingBoxBottomRightHandCorner=[0.6 * result.width, 0.99 * result.height],
        BoundingBoxTextHorizontalJustification="LEFT",
    )
    annotations = [
        item(GraphicLayer=name.upper(), GraphicObjectSequence=lines[name]) for name in lines
    ]
    annotations.append(item(GraphicLayer="CAPTION", TextObjectSequence=[caption]))
    colours = {name.upper(): overlay.COLOURS[name] for name in lines} | {"CAPTION": (255, 255, 255)}
    return derived(
        origin,
        "overlay",
        uid.ColorSoftcopyPresentationStateStorage,
        # The series holds both eyes' overlays, so it has no one side.
        Laterality="",
        ContentLabel="LANDMARKS",
        ContentDescription="Landmarks found by software and unverified",
        ContentCreatorName="",
        ReferencedSeriesSequence=[origin.series_reference("ReferencedImageSequence")],
        DisplayedAreaSelectionSequence=[
            item(
                DisplayedAreaTopLeftHandCorner=[1, 1],
                DisplayedAreaBottomRightHandCorner=list(size),
                PresentationSizeMode="SCALE TO FIT",
                PresentationPixelAspectRatio=[1, 1],
            )
        ],
        GraphicAnnotationSequence=annotations,
        GraphicLayerSequence=[
            item(
                GraphicLayer=name,
                GraphicLayerOrder=order,
                GraphicLayerRecommendedDisplayCIELabValue=_lab(rgb),
            )
            for order, (name, rgb) in enumerate(colours.items(), 1)
        ],
        ICCProfile=_srgb_profile(),
    )


def _lab(rgb: tuple[int, int, int]) -> list[int]:
    lightness, a, b = cv2.cvtColor(np.array([[rgb]], np.float32) / 255, cv2.COLOR_RGB2Lab)[
        0, 0
    ].tolist()
    return [
        min(65535, round(value)) for value in (lightness * 655.35, (a + 128) * 257, (b + 128) * 257)
    ]


@cache
def _srgb_profile() -> bytes:
    """DICOM wants a profile of the input class, which has the same tags as a display's."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile[:12] + b"scnr" + profile[16:]
