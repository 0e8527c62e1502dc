"""What `detect` makes of one file."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

from fundus_detector import Detector
from fundus_detector.anatomy import LandmarkError
from fundusd.analysis.detectors import detector_for
from fundusd.analysis.failures import verdict_for
from fundusd.analysis.pipeline import Analysis, analyse
from fundusd.analysis.records import UIDS, Record, bare_record
from fundusd.batch.detection import Detection
from fundusd.batch.library import detection_of
from fundusd.batch.task import Regions, Task
from fundusd.errors import UnreadableError
from fundusd.images.jpeg import encode_picture
from fundusd.images.photograph import read_photograph
from fundusd.images.png import encode_mask, encode_png
from fundusd.objects.kinds import KINDS

_ENDINGS = (
    *("mask.png", "picture.jpg", "zones.png", "circles.png"),
    *(f"crop-{name}.{form}" for name in ("disc", "macula", "field") for form in ("png", "json")),
    *(f"{kind}.dcm" for kind in KINDS),
)


def detect_file(task: Task) -> Record:
    """Analyse one file, replace its outputs, and return its record, whatever is wrong with it."""
    detector = detector_for(task.method, task.model)
    files = {}
    try:
        analysis = analyse(Path(task.path), detector)
        found = detection_of(task.path, analysis, cache(partial(read_photograph, Path(task.path))))
        regions, lacking = _regions(found, task.regions)
        if task.stem:
            files = dict(_outputs(analysis, detector, task)) | regions
        reasons = filter(None, (found.reason, *lacking))
        return found.to_dict() | {"reason": "; ".join(reasons) or None}
    except Exception as error:
        status, reason = verdict_for(error)
    finally:
        if task.stem:
            _replace_outputs(Path(task.stem), files)
    return bare_record(task.path, status, reason, task.method, detector.model) | dict.fromkeys(UIDS)


def _regions(found: Detection, wanted: Regions) -> tuple[dict[str, bytes], list[str]]:
    """The files of the zones and crops, by their endings, and why any is lacking."""
    files, lacking = {}, []

    @contextmanager
    def making(what: str) -> Iterator[None]:
        try:
            yield
        except LandmarkError as error:
            if found.status == "ok":
                lacking.append(f"no {what}: {error}")

    if wanted.zones:
        with making("zones"):
            files["zones.png"] = encode_png(found.zones(level=wanted.level).subfields())
        with making("circles"):
            files["circles.png"] = encode_png(found.zones().circles())
    for name in wanted.crops:
        with making(f"{name} crop"):
            crop = found.crop(name, wanted.size, level=wanted.level, side=wanted.side)
            files[f"crop-{name}.png"] = encode_png(crop.pixels)
            files[f"crop-{name}.json"] = json.dumps({"matrix": crop.matrix.tolist()}).encode()
    return files, lacking


def _outputs(analysis: Analysis, detector: Detector, task: Task) -> Iterator[tuple[str, bytes]]:
    photograph, result = analysis.photograph, analysis.result
    yield "picture.jpg", encode_picture(result.picture(photograph))
    if (mask := result.mask(task.mask_margin)) is not None:
        yield "mask.png", encode_mask(mask)
    if photograph.header is not None:
        from fundusd.objects.build import build_objects
        from fundusd.objects.encoding import as_sent, encode
        from fundusd.objects.origin import Origin

        # With no installation to go by, objects share a UID only if they say the same.
        edition = f"{detector.model} {task.mask_margin}"
        origin = Origin(photograph.header, "fundusd detect", edition, repr(result))
        for kind, dataset in build_objects(analysis, origin, mask_margin=task.mask_margin).items():
            yield f"{kind}.dcm", encode(as_sent(dataset))
    if task.explain and result.landmarks.status != "skipped":
        for name, picture in detector.explain(photograph.pixels).items():
            yield f"{name}.jpg", encode_picture(picture)


def _replace_outputs(stem: Path, files: dict[str, bytes]) -> None:
    """Old outputs go first: an earlier run's mask must not stand for a disc now unknown."""
    try:
        for ending in {*_ENDINGS, *files}:
            Path(f"{stem}.{ending}").unlink(missing_ok=True)
        for ending, content in files.items():
            stem.parent.mkdir(parents=True, exist_ok=True)
            Path(f"{stem}.{ending}").write_bytes(content)
    except OSError as error:
        if files:
            raise UnreadableError(f"its output cannot be written: {error.strerror}") from None
