"""The first look at a photograph, on which every method's verdict rests."""

from dataclasses import dataclass

from fundus_detector.arrays import Pixels
from fundus_detector.field import Field, find_field
from fundus_detector.network.exposure import Exposure, measure_exposure
from fundus_detector.network.framing import Framing, frame
from fundus_detector.network.runtime import Networks, Survey
from fundus_detector.network.views import cut_square


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the networks and plain measures say. Lengths are in the pixels of the framing's view."""

    framing: Framing
    survey: Survey
    exposure: Exposure
    field: Field
    """The camera's whole field, which reaches beyond a window."""
    source_field: Field
    """The same in the photograph's pixels."""


def gather_evidence(networks: Networks, rgb: Pixels) -> Evidence:
    """Find the field and the view to measure in, and survey that."""
    field = find_field(rgb)
    framing = frame(networks, rgb, field, cut_square(rgb, field))
    view = framing.view
    inner = field.transformed(view.to_source.inverse) if framing.is_window else view.field
    return Evidence(framing, networks.survey(view), measure_exposure(view), inner, field)
