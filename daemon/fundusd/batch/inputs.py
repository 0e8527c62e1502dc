"""Which files `detect` reads, and where it may write.

Files are named by strings, because pathlib interns every name, and a batch may have millions.
"""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from os.path import abspath, basename, commonpath, dirname, isdir, isfile, join, realpath, splitext
from pathlib import Path

from fundusd.errors import UsageError
from fundusd.images.formats import holds_picture, is_named_as_picture


@dataclass(frozen=True)
class Batch:
    """The files and folders that a person named, and the folder for their outputs."""

    paths: Sequence[Path]
    output: Path | None

    def __post_init__(self) -> None:
        if self._real_output in self._folders:
            raise UsageError("--output must not be one of the folders to read.")

    def __iter__(self) -> Iterator[str]:
        return self.files(Counter())

    def files(self, passed_over: Counter[str]) -> Iterator[str]:
        """Yield named files, and whatever in the named folders is or claims to be a picture.

        The rest is counted in `passed_over`, by kind.
        """
        for path in self.paths:
            yield from self._walk(str(path), set(), passed_over) if path.is_dir() else [str(path)]

    def stem(self, file: str) -> str | None:
        """Where a file's outputs go, less their endings. The folders mirror the input's."""
        if self.output is None or self._real_output is None:
            return None
        stem = join(self.output, os.path.relpath(file, self._root))
        real = join(realpath(dirname(stem)), basename(stem))
        scanned = (folder for folder in self._folders if not _within(self._real_output, folder))
        if real in self._named_stems or any(_within(real, folder) for folder in scanned):
            raise UsageError(
                f"The output for {file} would land on an input. Choose another --output."
            )
        return stem

    def _walk(self, folder: str, above: set[str], passed_over: Counter[str]) -> Iterator[str]:
        real = realpath(folder)
        if real in above or real == self._real_output:
            return
        try:
            paths = _listing(folder)
        except OSError:
            yield folder  # Reading it fails in the same way, and gets its line.
            return
        for path in paths:
            if basename(path).startswith("."):
                passed_over["hidden"] += 1
            elif isdir(path):
                yield from self._walk(path, above | {real}, passed_over)
            elif _may_be_picture(path):
                yield path
            else:
                suffix = splitext(path)[1].lower()
                is_usual = re.fullmatch(r"\.[a-z][a-z0-9]{0,5}", suffix) and len(passed_over) < 12
                passed_over[suffix if is_usual or suffix in passed_over else "other"] += 1

    @cached_property
    def _real_output(self) -> str | None:
        return realpath(self.output) if self.output else None

    @cached_property
    def _root(self) -> str:
        return commonpath([abspath(p if p.is_dir() else p.parent) for p in self.paths])

    @cached_property
    def _folders(self) -> set[str]:
        return {realpath(path) for path in self.paths if path.is_dir()}

    @cached_property
    def _named_stems(self) -> set[str]:
        """Every output is its stem and two endings, as in `a.jpg.mask.png`."""
        files = (path.resolve() for path in self.paths if len(path.resolve().suffixes) > 1)
        return {str(file.with_suffix("").with_suffix("")) for file in files}


def _listing(folder: str) -> Iterator[str]:
    """By name. SQLite sorts on disk, so no folder is too large."""
    import sqlite3

    sorter = sqlite3.connect("")
    sorter.executescript(
        "PRAGMA cache_size = -32; CREATE TABLE names (name PRIMARY KEY) WITHOUT ROWID"
    )
    with os.scandir(os.fsencode(folder)) as entries:
        names = ([entry.name] for entry in entries)
        sorter.executemany("INSERT OR IGNORE INTO names VALUES (?)", names)

    def paths() -> Iterator[str]:
        with closing(sorter):
            for (name,) in sorter.execute("SELECT name FROM names ORDER BY name"):
                yield join("" if folder == os.curdir else folder, os.fsdecode(name))

    return paths()


def _within(path: str, folder: str) -> bool:
    return commonpath([path, folder]) == folder


def _may_be_picture(path: str) -> bool:
    try:
        return is_named_as_picture(path) or (isfile(path) and holds_picture(path))
    except OSError:
        return True
