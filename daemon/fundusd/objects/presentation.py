"""The overlay, as a Color Softcopy Presentation State."""

from fractions import Fraction

from pydicom import Dataset

from fundus_detector import overlay
from fundusd.analysis.result import Result
from fundusd.objects.colours import cielab, srgb_profile
from fundusd.objects.content import graphic_data
from fundusd.objects.derived import new_object
from fundusd.objects.encoding import item
from fundusd.objects.inherited import colour_profile
from fundusd.objects.origin import Origin


def build_presentation(origin: Origin, result: Result) -> Dataset:
    """Build the marks and their caption, for a viewer to draw on the source itself."""
    size = result.width, result.height
    aspect = Fraction(result.landmarks.pixel_aspect).limit_denominator(1000)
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
    words = overlay.caption(result.landmarks, result.header_side)
    caption = item(
        UnformattedTextValue="\r\n".join(words.lines()),
        BoundingBoxAnnotationUnits="PIXEL",
        BoundingBoxTopLeftHandCorner=[0.01 * result.width, 0.8 * result.height],
        BoundingBoxBottomRightHandCorner=[0.6 * result.width, 0.99 * result.height],
        BoundingBoxTextHorizontalJustification="LEFT",
    )
    annotations = [
        item(GraphicLayer=name.upper(), GraphicObjectSequence=lines[name]) for name in lines
    ]
    annotations.append(item(GraphicLayer="CAPTION", TextObjectSequence=[caption]))
    colours = {name.upper(): overlay.COLOURS[name] for name in lines} | {"CAPTION": (255, 255, 255)}
    return new_object(
        origin,
        result,
        "overlay",
        Laterality=result.side or "",
        ContentLabel="LANDMARKS",
        ContentDescription="Landmarks found by software and unverified",
        ContentCreatorName="",
        ReferencedSeriesSequence=[origin.series_reference("ReferencedImageSequence")],
        DisplayedAreaSelectionSequence=[
            item(
                DisplayedAreaTopLeftHandCorner=[1, 1],
                DisplayedAreaBottomRightHandCorner=list(size),
                PresentationSizeMode="SCALE TO FIT",
                PresentationPixelAspectRatio=[aspect.numerator, aspect.denominator],
            )
        ],
        GraphicAnnotationSequence=annotations,
        GraphicLayerSequence=[
            item(
                GraphicLayer=name,
                GraphicLayerOrder=order,
                GraphicLayerRecommendedDisplayCIELabValue=list(cielab(rgb)),
            )
            for order, (name, rgb) in enumerate(colours.items(), 1)
        ],
        **colour_profile(origin.header) or {"ICCProfile": srgb_profile()},
    )
