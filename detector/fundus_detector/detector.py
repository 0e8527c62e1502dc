"""From pixels to a verdict, by any method."""

import math
from dataclasses import replace
from functools import lru_cache
from importlib import import_module
from pathlib import Path

import numpy as np

from fundus_detector.arrays import Pixels
from fundus_detector.field import find_field
from fundus_detector.landmarks import Landmarks
from fundus_detector.method import SHIPPED_MODELS, Findings, Method, ModelError
from fundus_detector.network.evidence import Evidence, gather_evidence
from fundus_detector.network.method import Network, explain
from fundus_detector.network.tracing import find_arch
from fundus_detector.network.views import SQUARE
from fundus_detector.quality import EDGE_MARGIN, with_quality
from fundus_detector.screening import screen
from fundus_detector.transform import UPRIGHT, Axes, Transform
from fundus_detector.verdict import capped, is_turned, network_findings, vouch

METHODS = ("network", "regression", "shape")
_SPAN_AT_60_DEGREES = 0.24
"""The least distance from disc to fovea in such a field, as a share of its width."""
_METHOD_FAILED = "this method found no landmark that it can vouch for; a person should look at it"
_OUT_OF_RANGE = "this method is only for upright fields of up to 60°; a person should look at it"


class Detector:
    """One method with its model loaded. `model` is a folder that `fundusd train` wrote."""

    def __init__(self, method: str = "network", model: Path | None = None) -> None:
        if method not in METHODS:
            raise ModelError(f'There is no method "{method}". Choose from: {", ".join(METHODS)}.')
        folder = Path(model or SHIPPED_MODELS)
        self._network = Network(folder if method == "network" else SHIPPED_MODELS)
        self._classical: Method | None = None
        if method != "network":
            # Imported late, since scipy and scikit-image would double the network's start-up.
            self._classical = import_module(f"fundus_detector.{method}.method").load(folder)
        self.method = method
        self.model = (self._classical or self._network).model

    def __call__(
        self, rgb: Pixels, axes: Axes = UPRIGHT, edge_margin: float = EDGE_MARGIN
    ) -> Landmarks:
        """Find the landmarks in a (rows, columns, 3) uint8 array of red, green and blue.

        `axes` are the directions in it of the patient's left and feet, where those are known.
        `edge_margin` is what counts as well positioned, in disc diameters.
        """
        _check(rgb)
        if axes != UPRIGHT:
            upright, to_given = _set_upright(rgb, axes)
            return self(upright, edge_margin=edge_margin).transformed(to_given)
        evidence = gather_evidence(self._network.networks, rgb)
        to_source = evidence.framing.view.to_source
        blank = Landmarks(
            "skipped",
            self.method,
            self.model,
            field_width=evidence.source_field.width,
            window_width=SQUARE * to_source.scale,
        ).transformed(to_source.inverse)
        verdict = screen(blank, evidence) or self._judge(blank, evidence, rgb)
        if verdict.status != "skipped":
            assessment = self._network.networks.assess(evidence.framing.view)
            verdict = with_quality(verdict, evidence, assessment, edge_margin)
        return verdict.transformed(to_source)

    def explain(self, rgb: Pixels) -> dict[str, Pixels]:
        """A picture of each of the method's steps, by name."""
        _check(rgb)
        if self._classical:
            return self._classical.explain(rgb, find_field(rgb))
        evidence = gather_evidence(self._network.networks, rgb)
        return explain(evidence.framing.view, evidence.survey)

    def _judge(self, blank: Landmarks, evidence: Evidence, rgb: Pixels) -> Landmarks:
        seen = network_findings(self._network.find(evidence.framing, evidence.survey)[0], evidence)
        if self._classical:
            return _judge_classical(self._classical, blank, seen, evidence, rgb)
        if seen.disc and seen.fovea:
            networks, view = self._network.networks, evidence.framing.view
            seen = replace(
                seen, arch=find_arch(networks, view.square, view.field, seen.disc, seen.fovea)
            )
        return vouch(blank, seen, evidence)


def _judge_classical(
    method: Method, blank: Landmarks, seen: Findings, evidence: Evidence, rgb: Pixels
) -> Landmarks:
    """A classical method's verdict, where the network's findings leave anything to look for."""
    framing, by_network = evidence.framing, vouch(blank, seen, evidence)
    if by_network.status != "ok" and not by_network.side:
        return by_network
    step = framing.sighting.step
    if math.hypot(*step) < _SPAN_AT_60_DEGREES * evidence.field.width or is_turned(step, evidence):
        return replace(blank, status="ungradable", reason=_OUT_OF_RANGE)
    found = method.find(rgb, evidence.source_field).transformed(framing.view.to_source.inverse)
    verdict = vouch(blank, capped(found, seen, evidence), evidence)
    if by_network.status == "ok" != verdict.status and not evidence.exposure.fault:
        return replace(verdict, status="ungradable", fault=None, reason=_METHOD_FAILED)
    return verdict


def _set_upright(rgb: Pixels, axes: Axes) -> tuple[Pixels, Transform]:
    """A copy with these axes, which differ by flips and quarter turns only, and the way back."""
    rows, columns = rgb.shape[:2]
    size = (columns, rows) if axes[0][0] else (rows, columns)
    corner = np.where(np.sum(axes, axis=0) < 0, [columns - 1, rows - 1], 0).tolist()
    to_given = Transform(1, corner[0], corner[1], axes)
    return to_given.resample(rgb, *size), to_given


def detect(rgb: Pixels, method: str = "network", model: Path | None = None) -> Landmarks:
    """Find the landmarks in a (rows, columns, 3) uint8 array of red, green and blue."""
    return load_detector(method, model)(rgb)


@lru_cache(maxsize=4)
def load_detector(method: str, model: Path | None) -> Detector:
    """A detector that is loaded once, and then shared."""
    return Detector(method, model)


def _check(rgb: Pixels) -> None:
    if not isinstance(rgb, np.ndarray):
        raise TypeError(f"A photograph must be a numpy array, not {type(rgb).__name__}.")
    if rgb.ndim != 3 or rgb.shape[2] != 3 or rgb.dtype != np.uint8 or not rgb.size:
        raise ValueError(
            f"A photograph must be uint8 of shape (rows, columns, 3), not {rgb.dtype} {rgb.shape}."
        )
