"""What `detect` makes of one file."""

from collections.abc import Iterator
from pathlib import Path

import cv2

from fundus_detector import Detector, ModelError
from fundus_detector.detector import load_detector
from fundus_detector.overlay import Mask
from fundusd.analysis.pipeline import Analysis, analyse
from fundusd.analysis.records import Record, bare_record
from fundusd.batch.inputs import Task
from fundusd.errors import NotAPhotographError, UnreadableError, UsageError
from fundusd.images.jpeg import encode_picture
from fundusd.privacy import describe

_ENDINGS = "mask.png", "picture.jpg", "report.dcm", "mask.dcm", "overlay.dcm"


def detect_file(task: Task) -> Record:
    detector = detector_for(task.method, task.model)
    status, files = "error", {}
    try:
        analysis = analyse(task.path, detector)
        if task.stem:
            files = dict(_outputs(analysis, detector, task))
        return analysis.result.record(str(task.path))
    except NotAPhotographError as error:
        status, reason = "skipped", str(error)
    except UnreadableError as error:
        reason = str(error)
    except OSError as error:
        reason = f"it cannot be read: {error.strerror}"
    except Exception as error:
        reason = "a fault in fundusd: {error} at {where}".format(**describe(error))
    finally:
        if task.stem:
            _replace_outputs(task.stem, files)
    return bare_record(str(task.path), status, reason, task.method, detector.model)


def detector_for(method: str, model: Path | None) -> Detector:
    try:
        return load_detector(method, model)
    except ModelError as error:
        raise UsageError(str(error)) from None


def encode_mask(mask: Mask) -> bytes:
    fast = [cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_NONE]
    return cv2.imencode(".png", mask.pixels(), fast)[1].tobytes()


def _outputs(analysis: Analysis, detector: Detector, task: Task) -> Iterator[tuple[str, bytes]]:
    photograph, result = analysis.photograph, analysis.result
    yield "picture.jpg", encode_picture(result.picture(photograph))
    if (mask := result.mask(task.mask_margin)) is not None:
        yield "mask.png", encode_mask(mask)
    if photograph.header is not None:
        from fundusd.objects.build import build_objects
        from fundusd.objects.encoding import encode
        from fundusd.objects.origin import Origin

        # With no installation to go by, objects share a UID only if they say the same.
        edition = f"{detector.model} {task.mask_margin}"
        origin = Origin(photograph.header, "fundusd detect", edition, repr(result))
        for kind, dataset in build_objects(analysis, origin, mask_margin=task.mask_margin).items():
            yield f"{kind}.dcm", encode(dataset)
    if task.explain and result.landmarks.status != "skipped":
        for name, picture in detector.explain(photograph.pixels).items():
            yield f"{name}.jpg", encode_picture(picture)


def _replace_outputs(stem: Path, files: dict[str, bytes]) -> None:
    """A mask from an earlier run must not stand for a disc that is now unknown."""
    try:
        for ending in {*_ENDINGS, *files}:
            Path(f"{stem}.{ending}").unlink(missing_ok=True)
        for ending, content in files.items():
            stem.parent.mkdir(parents=True, exist_ok=True)
            Path(f"{stem}.{ending}").write_bytes(content)
    except OSError as error:
        if files:
            raise UnreadableError(f"its output cannot be written: {error.strerror}") from None
