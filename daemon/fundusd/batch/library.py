"""`fundusd.detect` and `fundusd.detect_many`, which run in the caller's process."""

import os
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fundus_detector import Detector, Landmarks
from fundus_detector.detector import load_detector
from fundusd.analysis.failures import verdict_for
from fundusd.analysis.pipeline import Analysis, analyse_from
from fundusd.analysis.records import UIDS
from fundusd.batch.detection import Detection
from fundusd.batch.inputs import Batch
from fundusd.errors import NotAPhotographError, UnreadableError
from fundusd.images.sources import Reader, Source, reader_for


def detect(source: Source, method: str = "network", model: str | Path | None = None) -> Detection:
    """Find the landmarks in a file, a pydicom data set, a Pillow image or an RGB array.

    `model` is a folder that `fundusd train` wrote. Raises `UnreadableError` or `OSError`.
    """
    if os.path.isdir(_name(source)):  # noqa: PTH112 (an empty Path is the current folder)
        raise UnreadableError(f"{source} is a folder; use detect_many")
    return _detect(source, load_detector(method, Path(model) if model else None))


def detect_many(
    sources: "str | os.PathLike[str] | Iterable[Source]",
    method: str = "network",
    model: str | Path | None = None,
    *,
    jobs: int | None = None,
    progress: bool = True,
) -> list[Detection]:
    """Do as `detect` does for a folder or a list, on `jobs` threads, and keep the order.

    A photograph that cannot be read gets the status "error". `progress` counts on stderr.
    """
    detector = load_detector(method, Path(model) if model else None)
    listed: list[Source] = []
    for source in [sources] if isinstance(sources, str | os.PathLike) else sources:
        listed.extend(Batch([Path(name)], None) if (name := _name(source)) else [source])

    def attempt(source: Source) -> Detection:
        try:
            return _detect(source, detector)
        except (UnreadableError, OSError) as error:
            return _unread(_name(source), error, detector)

    found = []
    # Processes would need a guard in the caller's script. Decoders and networks free the GIL.
    with ThreadPoolExecutor(os.cpu_count() if jobs is None else jobs) as threads:
        for one in threads.map(attempt, listed):
            found.append(one)
            if progress:
                end = "\n" * (len(found) == len(listed))
                count = f"\rDetecting: {len(found):,} of {len(listed):,}"
                print(count, end=end, file=sys.stderr, flush=True)
    return found


def detection_of(name: str, analysis: Analysis, read: Reader) -> Detection:
    """Wrap an analysis. `read` gives its pixels again when they are needed."""
    result, uids = analysis.result, dict.fromkeys(UIDS)
    if (header := analysis.photograph.header) is not None:
        from fundusd.header import text

        uids = {key: text(header, keyword) or None for key, keyword in UIDS.items()}
    found = result.landmarks
    return Detection(name, found.status, result.reason, found, result, read, uids)


def _detect(source: Source, detector: Detector) -> Detection:
    read = reader_for(source)
    try:
        return detection_of(_name(source), analyse_from(read, detector), read)
    except NotAPhotographError as error:
        return _unread(_name(source), error, detector)


def _unread(name: str, error: Exception, detector: Detector) -> Detection:
    status, reason = verdict_for(error)
    nothing = Landmarks("skipped", detector.method, detector.model, reason)
    return Detection(name, status, reason, nothing, None, None, dict.fromkeys(UIDS))


def _name(source: Source) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else ""
