"""Which files `detect` reads, and where it may write."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fundusd.analysis.records import Record
from fundusd.errors import UsageError
from fundusd.images.formats import file_format

_SUFFIXES = {".dcm", ".dicom", ".jpg", ".jpeg", ".png", ".tif", ".tiff"}


@dataclass(frozen=True)
class Batch:
    paths: Sequence[Path]
    output: Path | None

    def __post_init__(self) -> None:
        if self.output and self.output.resolve() in self._folders:
            raise UsageError("--output must not be one of the folders to read.")

    def __iter__(self) -> Iterator[Path]:
        """Named files, and whatever in the named folders is or claims to be a picture."""
        for path in self.paths:
            yield from self._walk(path, set()) if path.is_dir() else [path]

    def stem(self, file: Path) -> Path | None:
        """Where a file's outputs go, less their endings. The folders mirror the input's."""
        if self.output is None:
            return None
        stem = self.output / _absolute(file).relative_to(self._root)
        real, output = stem.parent.resolve() / stem.name, self.output.resolve()
        scanned = (folder for folder in self._folders if not output.is_relative_to(folder))
        if real in self._named_stems or any(map(real.is_relative_to, scanned)):
            raise UsageError(
                f"The output for {file} would land on an input. Choose another --output."
            )
        return stem

    def _walk(self, folder: Path, above: set[Path]) -> Iterator[Path]:
        real = folder.resolve()
        if real in above or (self.output and real == self.output.resolve()):
            return
        try:
            paths = _listing(folder)
        except OSError:
            yield folder  # Reading it fails in the same way, and gets its line.
            return
        for path in paths:
            if path.is_dir():
                yield from self._walk(path, above | {real})
            elif path.suffix.lower() in _SUFFIXES or _may_be_picture(path):
                yield path

    @cached_property
    def _root(self) -> str:
        return os.path.commonpath([_absolute(p if p.is_dir() else p.parent) for p in self.paths])

    @cached_property
    def _folders(self) -> set[Path]:
        return {path.resolve() for path in self.paths if path.is_dir()}

    @cached_property
    def _named_stems(self) -> set[Path]:
        """Every output is its stem and two endings, as in `a.jpg.mask.png`."""
        files = (path.resolve() for path in self.paths if len(path.resolve().suffixes) > 1)
        return {file.with_suffix("").with_suffix("") for file in files}


def _listing(folder: Path) -> Iterator[Path]:
    """By name, less what is hidden. SQLite sorts on disk, so no folder is too large."""
    import sqlite3

    sorter = sqlite3.connect("")
    sorter.executescript(
        "PRAGMA cache_size = -32; CREATE TABLE names (name PRIMARY KEY) WITHOUT ROWID"
    )
    with os.scandir(os.fsencode(folder)) as entries:
        shown = ([entry.name] for entry in entries if not entry.name.startswith(b"."))
        sorter.executemany("INSERT OR IGNORE INTO names VALUES (?)", shown)

    def paths() -> Iterator[Path]:
        with closing(sorter):
            for (name,) in sorter.execute("SELECT name FROM names ORDER BY name"):
                yield folder / os.fsdecode(name)

    return paths()


def _absolute(path: Path) -> Path:
    """Unlike `resolve`, this keeps a link's own name."""
    return Path(os.path.normpath(path.absolute()))


def _may_be_picture(path: Path) -> bool:
    try:
        return path.is_file() and file_format(path) is not None
    except OSError:
        return True


@dataclass(frozen=True)
class Task:
    """One file, as it is handed to a process of the pool."""

    path: Path
    stem: Path | None
    method: str
    model: Path | None
    mask_margin: float | None
    explain: bool


def run_task(task: Task) -> Record:
    # Only the pool's processes pay for importing the detector.
    from fundusd.batch.outputs import detect_file

    return detect_file(task)
