"""What every method has in common."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from fundus_detector.arrays import Pixels
from fundus_detector.field import Field
from fundus_detector.landmarks import Disc, Fovea, Side
from fundus_detector.transform import Transform

SHIPPED_MODELS = Path(__file__).parent / "models"


class ModelError(ValueError):
    """A method or its model cannot be loaded."""


@dataclass(frozen=True)
class Findings:
    """A method's best answers, however unsure. The detector drops those it cannot vouch for."""

    disc: Disc | None
    fovea: Fovea | None
    side: Side | None

    def transformed(self, transform: Transform) -> "Findings":
        disc, fovea = self.disc, self.fovea
        return Findings(
            disc and disc.transformed(transform), fovea and fovea.transformed(transform), self.side
        )


class Method(Protocol):
    """A method that starts from the photograph and its field alone."""

    model: str

    def find(self, rgb: Pixels, field: Field) -> Findings:
        """Points are in the pixels of `rgb`, which may have any size."""

    def explain(self, rgb: Pixels, field: Field) -> dict[str, Pixels]:
        """A picture of each step, by a name that is fit for a file."""


def read_model(method: str, folder: Path, *names: str) -> tuple[str, list[bytes]]:
    """The contents of a model's files, and a name that changes whenever they do."""
    try:
        contents = [(folder / name).read_bytes() for name in names]
    except OSError as error:
        raise ModelError(
            f"{folder} holds no {method} model: {Path(error.filename).name}: {error.strerror}. "
            f"Name a folder that `fundusd train {method}` wrote."
        ) from error
    return f"{method}-{hashlib.sha256(b''.join(contents)).hexdigest()[:12]}", contents
