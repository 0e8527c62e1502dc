"""Training the network method from labels to a folder that `--model` takes."""

import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import torch

from fundus_detector.labels import Label, Reader
from fundus_detector.network.method import FILES, Network, Tuning
from fundus_detector.network.views import CLOSE_UP, OVERVIEW, SQUARE
from fundus_detector.training.architecture import Locator, Refiner
from fundus_detector.training.examples import centre_discs, load_example
from fundus_detector.training.export import export
from fundus_detector.training.fit import fit
from fundus_detector.training.lessons import locator_lessons, refiner_lessons
from fundus_detector.training.losses import locator_loss, refiner_loss
from fundus_detector.training.tuning import UNTUNED, tune


def train_network(
    labels: list[Label],
    read: Reader,
    output: Path,
    say: Callable[[str], None],
    locator_steps: int,
    refiner_steps: int,
) -> None:
    """Checkpoints go into `output` too, and a second call carries on from them."""
    wanted = [
        label
        for label in labels
        if label.for_learning and (label.disc or label.fovea or label.side or label.disc_mask)
    ]
    examples, habit = centre_discs([load_example(label, read) for label in wanted])
    say(f"learning from {len(examples)} photographs")
    courses = (
        (Locator, locator_lessons(examples), locator_loss, locator_steps, OVERVIEW),
        (Refiner, refiner_lessons(examples), refiner_loss, refiner_steps, CLOSE_UP),
    )
    for (kind, lessons, loss, steps, size), name in zip(courses, FILES, strict=False):
        torch.manual_seed(0)
        checkpoint = (output / name).with_suffix(".pt")
        network = kind(pretrained=not checkpoint.exists())
        fit(network, lessons, loss, steps=steps, checkpoint=checkpoint, say=say)
        export(network, size, output / name)

    _save(UNTUNED, output)
    exact = [label for label in labels if (label.disc or label.fovea) and not label.model_labelled]
    aside = [load_example(label, read) for label in exact if label.for_tuning]
    others = [
        load_example(label, read) for label in exact if label.split == "val" and label.disc_mask
    ]
    say(f"tuning on {len(aside)} photographs that were set aside")
    _save(tune(Network(output), aside, others, round(float(habit[1]) / SQUARE, 5)), output)


def _save(tuning: Tuning, output: Path) -> None:
    (output / FILES[-1]).write_text(json.dumps(asdict(tuning), indent=2) + "\n")
