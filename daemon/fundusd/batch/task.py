"""One file of a batch, as it is handed to another process."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Regions:
    """Which zones and crops to write, and how."""

    zones: bool = False
    crops: tuple[str, ...] = ()
    size: int = 512
    level: bool = False
    side: str | None = None


@dataclass(frozen=True)
class Task:
    """A file, where its outputs go (less their endings), and the options of `detect`."""

    path: str
    stem: str | None
    method: str
    model: Path | None
    mask_margin: float | None
    explain: bool
    regions: Regions = Regions()
