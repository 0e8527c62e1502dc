"""Comparing the spool's folders with the queue, in work that does not grow with the archive.

A folder that was found in order is not listed again until it has changed.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from fundus_db import files
from fundus_db.database import Database
from fundusd.errors import UnreadableError
from fundusd.store.spool import JOBS_IN_A_FOLDER, Spool, is_spool_name, token_of

_SETTLED_SECONDS = 2
"""Two changes that lie closer may get the same change time."""


@dataclass
class Listing:
    """What a folder of photographs holds, other than the files of its jobs."""

    orphans: list[Path] = field(default_factory=list)
    """DICOM files without a job, in the order of their arrival."""
    pruned: list[str] = field(default_factory=list)
    strays: list[str] = field(default_factory=list)
    """What cannot be adopted; each with its cause."""


def list_photographs(spool: Spool, database: Database) -> Iterator[Listing]:
    """List every folder of photographs."""
    for folder in _entries(spool.photographs):
        yield _list(spool, database, folder)


def adopt_orphans(
    spool: Spool, database: Database, adopt: Callable[[Path], None], older_than: float = 0
) -> dict[str, int]:
    """Pass on each photograph without a job. Returns the number of strays in each folder.

    One that changed within `older_than` seconds is left, as a receiver may be recording it.
    """
    strays = {}
    for folder, mark_tidy in _changed(spool, database, spool.photographs):
        listing, in_order = _list(spool, database, folder), True
        spool.delete(listing.pruned)
        for path in listing.orphans:
            try:
                if older_than and abs(time.time() - path.stat().st_ctime) < older_than:
                    in_order = False
                    break
                adopt(path)
            except FileNotFoundError:
                pass  # Another node found it to be a retry.
            except OSError as error:
                listing.strays.append(f"{spool.name(path)}: {error.strerror}")
        if listing.strays:
            strays[spool.name(folder if folder.is_dir() else folder.parent)] = len(listing.strays)
        elif in_order:
            mark_tidy()
    return strays


def find_strays(spool: Spool, database: Database) -> list[str]:
    """What lies among the photographs and cannot be adopted; each with its cause."""
    changed = _changed(spool, database, spool.photographs)
    return [stray for folder, _ in changed for stray in _list(spool, database, folder).strays]


def sweep_results(spool: Spool, database: Database) -> None:
    """Delete objects whose attempt neither made a result nor holds a claim, and so never will."""
    for folder, mark_tidy in _changed(spool, database, spool.results):
        with suppress(PermissionError):  # `check` names it.
            if _sweep(spool, database, folder):
                mark_tidy()


def delete_pruned(spool: Spool, database: Database) -> None:
    """Delete every file of a pruned job, from a backup."""
    for listing in list_photographs(spool, database):
        spool.delete(listing.pruned)
    for folder in _entries(spool.results):
        _sweep(spool, database, folder)


def _sweep(spool: Spool, database: Database, folder: Path) -> bool:
    """Returns whether every file that is left belongs to a result."""
    if not (folder.is_dir() and folder.name.isdecimal() and len(folder.name) < 15):
        return False
    # Listed first: a claim that starts later writes files that are not in this list.
    paths = [path for path in _entries(folder) if path.suffix == ".dcm" and path.is_file()]
    first = int(folder.name) * JOBS_IN_A_FOLDER
    tokens = files.tokens_between(database, first, first + JOBS_IN_A_FOLDER - 1)
    spool.delete(spool.name(path) for path in paths if token_of(path) not in tokens)
    return all(tokens.get(token_of(path), True) for path in paths)


def _changed(
    spool: Spool, database: Database, parent: Path
) -> Iterator[tuple[Path, Callable[[], None]]]:
    """Each folder that has changed since it was in order, and a way to say that it is again."""
    tidy = files.tidy_folders(database)
    for folder in _entries(parent):
        name, changed = spool.name(folder), folder.lstat().st_ctime_ns
        if folder.is_symlink() and folder.exists():
            changed = folder.stat().st_ctime_ns
        settled = abs(time.time() - changed / 1e9) > _SETTLED_SECONDS

        def mark(name: str = name, changed: int = changed, settled: bool = settled) -> None:
            if settled:
                files.mark_tidy(database, name, changed)

        if tidy.get(name) != changed:
            yield folder, mark


def _list(spool: Spool, database: Database, folder: Path) -> Listing:
    listing, prefix = Listing(), spool.name(folder)
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        return Listing(strays=[f"{prefix}: {error.strerror}"])
    if not prefix.isprintable():
        return Listing(strays=[f"{prefix}: its name is not UTF-8"])
    known = files.photographs_under(database, prefix)
    for path in paths:
        if (name := f"{prefix}/{path.name}") in known:
            listing.pruned += [name] * known[name]
        elif cause := _not_adoptable(path):
            listing.strays += [f"{name}: {cause}"] * os.path.lexists(path)
        else:
            listing.orphans.append(path)
    return listing


def _not_adoptable(path: Path) -> str | None:
    from fundusd.header import read_dicom

    try:
        if not path.is_file():
            return "it is not a file"
        path.open("rb").close()
        # A damaged file of the spool's own gets a job, which fails and names the cause.
        if is_spool_name(path) or "SOPInstanceUID" in read_dicom(path, pixels=False):
            return None
    except OSError as error:
        return error.strerror
    except UnreadableError:
        pass
    return "it is not a DICOM file"


def _entries(folder: Path) -> list[Path]:
    return sorted(folder.iterdir()) if folder.exists() else []
