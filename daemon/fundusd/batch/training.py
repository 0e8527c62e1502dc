"""Training a method on a labels table, and making model labels for one."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TextIO

from fundus_detector.labelling.arches import ArchTeacher, write_arch_labels
from fundus_detector.labelling.pairs import carry_foveas
from fundus_detector.labelling.points import make_label, needs_label, write_labels
from fundus_detector.labels import Label
from fundus_detector.method import SHIPPED_MODELS
from fundus_detector.network.method import Network
from fundusd.batch.evaluation import read_labelled
from fundusd.errors import needing

Say = Callable[[str], None]
Track = Callable[[list[Label]], Iterable[Label]]
"""Goes through a list, and shows how far it has come."""


def train(
    method: str,
    labels: list[Label],
    output: Path,
    say: Say,
    steps: Mapping[str, int],
    *,
    from_backbone: bool,
) -> None:
    """Write a model into `output`. No method is shown the `test` split."""
    labels = [label for label in labels if label.split != "test"]
    output.mkdir(parents=True, exist_ok=True)
    if method == "regression":
        from fundus_detector.regression.training import train_regression

        train_regression(labels, read_labelled, output, say)
    elif method == "shape":
        from fundus_detector.shape.training import train_shape

        train_shape(labels, read_labelled, output, say)
    else:
        with needing("train"):
            from fundus_detector.network.training.recipe import train_network
        train_network(labels, read_labelled, output, say, steps, from_backbone=from_backbone)


def label_points(
    labels: list[Label], folder: Path, model: Path | None, track: Track, table: TextIO
) -> str:
    """Write a table of the landmarks that the train split lacks, and say how many it has."""
    network, wanted = Network(model or SHIPPED_MODELS), [*filter(needs_label, labels)]
    made = [make_label(network, one, read_labelled(one.image)) for one in track(wanted)]
    made = list(carry_foveas(made, read_labelled))
    write_labels(made, folder, network.model, table)
    discs, foveas = sum(bool(one.disc) for one in made), sum(bool(one.fovea) for one in made)
    return f"Of {len(made):,} photographs, {discs:,} got a disc and {foveas:,} a fovea."


def label_arches(
    labels: list[Label], folder: Path, trace: ArchTeacher, track: Track, table: TextIO
) -> str:
    """Write a table of the train split's arches, and say how many it has."""
    wanted = [label for label in labels if label.split == "train"]
    made = [found for one in track(wanted) if (found := trace(one, read_labelled(one.image)))]
    write_arch_labels(made, folder, table)
    whole = sum(found.points is not None for found in made)
    return f"Of {len(wanted):,} photographs, {whole:,} got an arch and {len(made) - whole:,} half."


def arch_teacher(labels: list[Label], teacher: Path, model: Path | None, say: Say) -> ArchTeacher:
    """Load the network that traces arches for labels, training it first if it is not there."""
    if not teacher.exists():
        with needing("train"):
            from fundus_detector.labelling.teacher import train_teacher
        train_teacher(labels, read_labelled, teacher, say)
    return ArchTeacher(teacher, model)
