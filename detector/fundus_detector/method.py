"""What every method has in common."""

import hashlib
import io
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from fundus_detector.arrays import Array, Pixels
from fundus_detector.field import Field
from fundus_detector.landmarks import Arch, Disc, Fovea, Side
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
    arch: Arch | None = None

    def transformed(self, transform: Transform) -> "Findings":
        return Findings(
            self.disc and self.disc.transformed(transform),
            self.fovea and self.fovea.transformed(transform),
            self.side,
            self.arch and self.arch.transformed(transform),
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
            f"Name a folder that `fundusd train {method}` wrote. "
            "If an earlier release wrote it, train into it again."
        ) from error
    return f"{method}-{hashlib.sha256(b''.join(contents)).hexdigest()[:12]}", contents


@contextmanager
def open_arrays(method: str, folder: Path) -> Iterator[tuple[str, Mapping[str, Array]]]:
    """The name and the arrays of a model that is one `.npz` file."""
    name, (content,) = read_model(method, folder, f"{method}.npz")
    try:
        with np.load(io.BytesIO(content)) as saved:
            yield name, saved
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise ModelError(f"The {method} model in {folder} is damaged: {error}") from error
