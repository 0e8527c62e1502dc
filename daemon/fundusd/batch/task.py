"""One file of a batch, as it is handed to another process."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Task:
    """A file, where its outputs go (less their endings), and the options of `detect`."""

    path: str
    stem: str | None
    method: str
    model: Path | None
    mask_margin: float | None
    explain: bool
