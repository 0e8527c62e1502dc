"""A photograph with its marks drawn on it, and a caption under it."""

from collections.abc import Iterator
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fundus_detector.arch import evenly
from fundus_detector.arrays import Array, Pixels
from fundus_detector.landmarks import Landmarks
from fundus_detector.overlay import (
    COLOURS,
    DISCLAIMER,
    Caption,
    Layer,
    caption,
    disc_size,
    shapes,
    sixteenths,
)
from fundus_detector.transform import Transform

_SHORTEST, _USUAL_LONGEST, _LONGEST = 640, 1280, 2048
"""The picture's longer side. It passes the usual only to keep a wide field's disc in sight."""
_LEAST_DISC = 64
_DASHES: dict[Layer, tuple[float, float]] = {"disc": (3, 5), "arch": (0, 7), "zones": (5, 5)}
"""A dash and a gap, in line widths. They leave the rim and the vein in view, and tell the marks
apart without their colours."""
_PANEL, _TEXT, _QUIET, _WARNING = (18, 20, 24), (245, 245, 245), (185, 190, 198), (255, 196, 64)
Colour = tuple[int, int, int]


def draw(rgb: Pixels, landmarks: Landmarks, header_side: str | None = None) -> Pixels:
    """Draw a result on a copy of a photograph with square pixels, and set its caption below."""
    longest = max(rgb.shape[:2])
    wanted = longest * _LEAST_DISC / disc_size(landmarks, rgb.shape[1])
    most = np.clip(wanted, _USUAL_LONGEST, _LONGEST) if landmarks.disc else _USUAL_LONGEST
    to_source = Transform.reduction(longest / float(np.clip(longest, _SHORTEST, most)))
    height, width = (max(1, int(length / to_source.scale)) for length in rgb.shape[:2])
    # A narrow picture gets black beside it, to leave room for the caption.
    picture = to_source.resample(rgb, max(width, _SHORTEST), height)
    found = landmarks.transformed(to_source.inverse)
    thickness = 2 if disc_size(found, width) >= _LEAST_DISC * 0.9 else 1
    for shape in shapes(found, width, height):
        _stroke(picture, shape.layer, np.array(shape.points), thickness)
    return np.vstack([picture, _panel(caption(landmarks, header_side), picture.shape[1])])


def _stroke(picture: Pixels, layer: Layer, points: Array, thickness: int) -> None:
    """Draw one line over a dark edge, which sets it off from a pale fundus too."""
    lines = [sixteenths(points)]
    if layer in _DASHES:
        dash, gap = (round(length * thickness) for length in _DASHES[layer])
        length = np.hypot(*np.diff(points, axis=0).T).sum()
        steps = sixteenths(evenly(points, int(length) + 2))
        starts = np.arange(0, len(steps), dash + gap)
        lines = list(steps[np.minimum(starts[:, None] + [0, dash], len(steps) - 1)])
    breadth = {"zones": 1, "arch": thickness + 1}.get(layer, thickness)
    # An edge all round would swamp a hairline, which gets a shadow instead.
    under = ([line + 16 for line in lines], 1) if breadth == 1 else (lines, breadth + 2)
    cv2.polylines(picture, under[0], False, _PANEL, under[1], cv2.LINE_AA, shift=4)
    cv2.polylines(picture, lines, False, COLOURS[layer], breadth, cv2.LINE_AA, shift=4)


def _panel(words: Caption, width: int) -> Pixels:
    """Set the title, the legend, the facts and the warnings, each wrapped to the width."""
    size = round(width / 42)
    pitch, room = round(1.5 * size), width - 2 * size
    title, sample = _lettering(words.title, round(1.45 * size)), round(2.1 * size)
    legend = [(_lettering(label, size), layer) for layer, label in words.legend.items()]
    rows = [*_wrapped(legend, room, indent=sample, gap=size)]
    rows += _wrapped([(_lettering(fact, size), _QUIET) for fact in words.facts], room, gap=size)
    for warning in words.warnings:
        parts = [(_lettering(word, size), _WARNING) for word in warning.split()]
        rows += _wrapped(parts, room, gap=size // 3)
    top = round(2.7 * size)
    # The last line stays empty: viewers print their own text in the corners.
    panel = np.empty((top + pitch * len(rows) + size, width, 3), np.uint8)
    cv2.rectangle(panel, (0, 0), panel.shape[1::-1], _PANEL, cv2.FILLED)
    _stamp(panel, title, size, size // 2, _TEXT)
    disclaimer = _lettering(DISCLAIMER, size)
    _stamp(panel, disclaimer, width - size - disclaimer.shape[1], round(0.9 * size), _QUIET)
    for number, row in enumerate(rows):
        y = top + number * pitch
        for x, lettering, style in row:
            if isinstance(style, str):
                middle = y + 0.62 * size
                line = np.array([[x + size - sample, middle], [x + size // 2, middle]])
                _stroke(panel, style, line, 2)
            _stamp(panel, lettering, size + x, y, _TEXT if isinstance(style, str) else style)
    return panel


def _wrapped(
    parts: "list[tuple[Array, Layer]] | list[tuple[Array, Colour]]",
    room: int,
    *,
    gap: int,
    indent: int = 0,
) -> Iterator[list[tuple[int, Array, Layer | Colour]]]:
    """Break pieces of lettering into rows, and give each its place in its row."""
    row: list[tuple[int, Array, Layer | Colour]] = []
    x = 0
    for lettering, style in parts:
        if row and x + indent + lettering.shape[1] > room:
            yield row
            row, x = [], 0
        row.append((x + indent, lettering, style))
        x += indent + lettering.shape[1] + gap
    if row:
        yield row


def _stamp(panel: Pixels, lettering: Array, x: int, y: int, colour: Colour) -> None:
    place = panel[y : y + lettering.shape[0], x : x + lettering.shape[1]]
    ink = np.linspace(_PANEL, colour, 256).astype(np.uint8)
    place[:] = ink.take(lettering[: place.shape[0], : place.shape[1]], axis=0)


@lru_cache(maxsize=256)
def _lettering(text: str, size: int) -> Array:
    """(rows, columns), uint8: 255 where there is ink. Most captions share most of their words."""
    font = _font(size)
    image = Image.new("L", (round(font.getlength(text)) + 1, round(1.3 * size)))
    ImageDraw.Draw(image).text((0, 0), text, 255, font)
    return np.asarray(image)


@lru_cache(maxsize=16)
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
