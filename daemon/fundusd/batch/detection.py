"""What `fundusd.detect` returns: the landmarks, and what can be made from them."""

from dataclasses import dataclass, replace
from typing import Any

from fundus_detector import Landmarks
from fundus_detector.anatomy import LandmarkError
from fundus_detector.arrays import Array, Pixels
from fundus_detector.crops import Crop, crop
from fundus_detector.zones import Zones
from fundusd.analysis.pipeline import READ_WIDTH
from fundusd.analysis.records import Record, bare_record, detect_row
from fundusd.analysis.result import Result
from fundusd.images.jpeg import encode_picture
from fundusd.images.sources import Reader


@dataclass(frozen=True, eq=False, repr=False)
class Detection:
    """One photograph's result. It has the attributes of `Landmarks`, such as `disc` and `fovea`.

    Everything is in the source's pixels. A method that needs what the photograph does not show
    raises `LandmarkError`.
    """

    source: str
    """The path; empty for a photograph that was in memory."""
    status: str
    reason: str | None
    landmarks: Landmarks
    _result: Result | None
    """None if no pixels were read, as is `_read`."""
    _read: Reader | None
    _uids: Record

    def __getattr__(self, name: str) -> Any:
        if name in ("width", "height", "header_side", "side_disputed"):
            return self._result and getattr(self._result, name)
        if name.startswith("_") or name == "landmarks":
            raise AttributeError(name)
        return getattr(self.landmarks, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *vars(self.landmarks), "disc_fovea", "width", "height"]

    def __repr__(self) -> str:
        points = {"disc": self.landmarks.disc, "fovea": self.landmarks.fovea}
        found = [f"{name} at ({p.x:.0f}, {p.y:.0f})" for name, p in points.items() if p]
        parts = filter(None, (self.source, self.status, *found, self.reason))
        return f"<Detection {', '.join(parts)}>"

    def _repr_jpeg_(self) -> bytes | None:
        """Jupyter shows this."""
        return encode_picture(self.draw()) if self._result else None

    def mask(self, margin: float | None = None) -> Array:
        """(height, width), bool: the disc, grown by `margin` disc diameters."""
        if margin is not None and not 0 <= margin <= 2:
            raise ValueError(f"The margin must be from 0 to 2 disc diameters, not {margin}.")
        if (mask := self._analysed()[0].mask(margin)) is None:
            raise LandmarkError("the disc was not found")
        return mask.pixels() > 0

    def zones(self, *, level: bool = False) -> Zones:
        """The nine ETDRS subfields and the screening circles, as masks by name.

        With `level`, the grid follows the line from the fovea to the disc.
        """
        result, _ = self._analysed()
        return Zones(_undisputed(result), result.width, result.height, level)

    def crop(
        self, name: str, size: int = 512, *, level: bool = False, side: str | None = None
    ) -> Crop:
        """Cut out "disc", "macula" or "field", `size` pixels square.

        `level` turns it until disc and fovea lie level. `side`, "L" or "R", mirrors the other eye.
        """
        result, read = self._analysed()
        whole, found = read(None), _undisputed(result)
        return crop(whole.pixels, found, name, size, level=level, side=side, axes=whole.axes)

    def draw(self) -> Pixels:
        """The photograph with its marks and a caption, as RGB at a size for looking at."""
        result, read = self._analysed()
        return result.picture(read(READ_WIDTH))

    def to_dict(self) -> Record:
        """The result as `fundusd detect --format jsonl` prints it."""
        if self._result:
            return self._result.record(self.source) | self._uids
        method, model = self.landmarks.method, self.landmarks.model
        return bare_record(self.source, self.status, self.reason, method, model) | self._uids

    def to_row(self) -> Record:
        """The result as a row of `fundusd detect --format csv`."""
        return detect_row(self.to_dict())

    def _analysed(self) -> tuple[Result, Reader]:
        if self._result is None or self._read is None:
            raise LandmarkError(f"it was not analysed: {self.reason}")
        return self._result, self._read


def _undisputed(result: Result) -> Landmarks:
    """A side in dispute may be a picture turned over, so then up is unknown too."""
    found = result.landmarks
    return replace(found, side=None, down=None) if result.side_disputed else found
