"""Running a method on labelled photographs, through the same path as any other file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from fundus_detector.arrays import Array, Pixels
from fundus_detector.evaluation import measures
from fundus_detector.evaluation.arch import on_a_vein
from fundus_detector.evaluation.measures import Outcome
from fundus_detector.habits import disc_offsets
from fundus_detector.labels import Label, read_mask
from fundus_detector.transform import Transform
from fundusd.analysis.detectors import detector_for
from fundusd.analysis.pipeline import READ_WIDTH, analyse
from fundusd.errors import NotAPhotographError, UnreadableError
from fundusd.images.photograph import read_photograph


def read_labelled(path: Path) -> Pixels:
    """The whole picture, for training and evaluation."""
    with _naming(path):
        return read_photograph(path).pixels


def offsets_for(chosen: list[Label], listed: list[Label]) -> dict[str, Array]:
    """The labellers' constant offsets of the disc, for the chosen photographs' sources."""
    sources = {label.source for label in chosen}
    return disc_offsets((label for label in listed if label.source in sources), read_labelled)


def evaluate_one(method: str, model: Path | None, label: Label) -> Outcome:
    """Analyse one photograph, and judge the result against its label."""
    detector = detector_for(method, model)
    with _naming(label.image):
        analysis = analyse(label.image, detector)
    photograph = analysis.photograph

    def mask(path: Path) -> Array:
        marked = read_mask(path, read_labelled)
        if marked.shape != (photograph.height, photograph.width):
            raise UnreadableError(f"{path}: the mask is not the size of its photograph")
        return marked

    width = measures.lit_width(photograph.pixels) * photograph.to_source.scale
    disc_mask = mask(label.disc_mask) if label.disc_mask else None
    outcome = measures.compare(label, analysis.result.landmarks, width, disc_mask)
    if label.veins_mask and method != "regression":
        lit = measures.lit(read_labelled(label.image))
        share = on_a_vein(outcome.landmarks, mask(label.veins_mask), lit, width)
        outcome = replace(outcome, arch_on_vein=share)
    if label.vessels_mask and method == "regression":
        from fundus_detector.evaluation.vessels import vessel_auc

        area = vessel_auc(model, read_labelled(label.image), mask(label.vessels_mask))
        outcome = replace(outcome, vessel_auc=area)
    return outcome


def read_reduced(path: Path) -> tuple[Pixels, Transform]:
    """A picture at the size that analysis reads, and the way back to its own pixels."""
    photograph = read_photograph(path, READ_WIDTH)
    return photograph.pixels, photograph.to_source


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (UnreadableError, NotAPhotographError, OSError) as error:
        raise UnreadableError(f"{path}: {getattr(error, 'strerror', error)}") from None
