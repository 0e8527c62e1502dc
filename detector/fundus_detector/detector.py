"""From pixels to a verdict, by any method."""

from dataclasses import replace
from functools import lru_cache
from importlib import import_module
from pathlib import Path

import numpy as np

from fundus_detector.arrays import Pixels
from fundus_detector.exposure import measure_exposure
from fundus_detector.field import find_field
from fundus_detector.landmarks import Landmarks
from fundus_detector.method import SHIPPED_MODELS, Method, ModelError
from fundus_detector.network.method import Network
from fundus_detector.network.tracing import find_arch
from fundus_detector.network.views import cut_square
from fundus_detector.verdict import capped, network_findings, screen, vouch

METHODS = ("network", "regression", "shape")
_METHOD_FAILED = "this method found nothing that it can vouch for; try the network"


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

    def __call__(self, rgb: Pixels) -> Landmarks:
        """Find the landmarks in a (rows, columns, 3) uint8 array of red, green and blue."""
        _check(rgb)
        field = find_field(rgb)
        square, inner, to_source = cut_square(rgb, field)
        exposure = measure_exposure(square, inner)
        survey = self._network.networks.survey(square, inner)
        blank = Landmarks("skipped", self.method, self.model, field_width=inner.width)
        verdict = screen(blank, inner, exposure, survey)
        if verdict is None:
            seen = network_findings(self._network.find(square, inner, survey)[0])
            if seen.disc and seen.fovea and not self._classical:
                traced = find_arch(self._network.networks, square, inner, seen.disc, seen.fovea)
                seen = replace(seen, arch=traced)
            verdict = vouch(blank, seen, inner, exposure, survey)
            gradable = verdict.status == "ok"
            if self._classical and (gradable or verdict.side):
                found = self._classical.find(rgb, field).transformed(to_source.inverse)
                verdict = vouch(blank, capped(found, seen, inner, survey), inner, exposure, survey)
                if gradable and verdict.status != "ok" and not exposure.fault:
                    verdict = replace(verdict, fault=None, reason=_METHOD_FAILED)
        return verdict.transformed(to_source)

    def explain(self, rgb: Pixels) -> dict[str, Pixels]:
        """A picture of each of the method's steps, by name."""
        _check(rgb)
        field = find_field(rgb)
        if self._classical:
            return self._classical.explain(rgb, field)
        square, inner, _ = cut_square(rgb, field)
        return self._network.explain(square, self._network.networks.survey(square, inner))


def detect(rgb: Pixels, method: str = "network", model: Path | None = None) -> Landmarks:
    """Find the landmarks in a (rows, columns, 3) uint8 array of red, green and blue."""
    return load_detector(method, model)(rgb)


@lru_cache(maxsize=4)
def load_detector(method: str, model: Path | None) -> Detector:
    return Detector(method, model)


def _check(rgb: Pixels) -> None:
    if not isinstance(rgb, np.ndarray):
        raise TypeError(f"A photograph must be a numpy array, not {type(rgb).__name__}.")
    if rgb.ndim != 3 or rgb.shape[2] != 3 or rgb.dtype != np.uint8 or not rgb.size:
        raise ValueError(
            f"A photograph must be uint8 of shape (rows, columns, 3), not {rgb.dtype} {rgb.shape}."
        )
