"""From a file to a result. `serve`, `detect` and `replay` all go through here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fundus_detector import Detector
from fundus_detector.quality import EDGE_MARGIN
from fundusd.analysis.result import Result
from fundusd.images.photograph import Photograph, read_photograph

READ_WIDTH = 760
"""Files are decoded no smaller than this, which leaves a usual field all the detail that counts."""
_LEAST_WINDOW_WIDTH = 500


@dataclass(frozen=True)
class Analysis:
    """A result, with the photograph that it was found in."""

    photograph: Photograph
    result: Result


def analyse(
    path: Path,
    detector: Detector,
    photograph: Photograph | None = None,
    edge_margin: float | None = None,
) -> Analysis:
    """Find the landmarks in one file. Pass `photograph` if it has been read at `READ_WIDTH`."""
    return analyse_from(partial(read_photograph, path), detector, photograph, edge_margin)


def analyse_from(
    read: Callable[[int], Photograph],
    detector: Detector,
    photograph: Photograph | None = None,
    edge_margin: float | None = None,
) -> Analysis:
    """Do as `analyse` does with any source. `read` takes the `min_width` of `read_photograph`."""
    margin = EDGE_MARGIN if edge_margin is None else edge_margin
    photograph = photograph or read(READ_WIDTH)
    landmarks = detector(photograph.pixels, photograph.axes, margin)
    window_width = landmarks.window_width or 1
    if window_width < _LEAST_WINDOW_WIDTH and photograph.to_source.scale > 1:
        # The field is small in its frame, or the pole in its field, so reducing lost too much.
        needed = max(photograph.pixels.shape) * _LEAST_WINDOW_WIDTH / window_width
        photograph = read(round(needed))
        landmarks = detector(photograph.pixels, photograph.axes, margin)
    landmarks = landmarks.transformed(photograph.to_source).on_pixels(photograph.pixel_aspect)
    return Analysis(
        photograph, Result(landmarks, photograph.width, photograph.height, photograph.header_side)
    )
