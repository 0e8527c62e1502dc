"""Training the network method, from labels to a folder that `--model` takes."""

import hashlib
import json
import shutil
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path

from fundus_detector.habits import disc_offsets, without_offset
from fundus_detector.labels import Label, LabelsError, Reader
from fundus_detector.method import SHIPPED_MODELS
from fundus_detector.network.method import FILES, TUNING_FILE, Network
from fundus_detector.network.training import architecture, lessons, losses
from fundus_detector.network.training.examples import Example, load_example
from fundus_detector.network.training.fans import load_retina
from fundus_detector.network.training.fit import Course, learn
from fundus_detector.network.training.lessons import Lessons
from fundus_detector.network.training.tuning import tune
from fundus_detector.network.views import ASSESSED, CLOSE_UP, FAN, MACULA, OVERVIEW, SKETCH, SQUARE

Say = Callable[[str], None]
_NETWORKS = {
    "locator": (architecture.Locator, (OVERVIEW, OVERVIEW), losses.locator_loss),
    "scout": (architecture.Locator, (SKETCH, SKETCH), losses.scout_loss),
    "refiner": (architecture.Refiner, (CLOSE_UP, CLOSE_UP), losses.refiner_loss),
    "pinpointer": (architecture.Pinpointer, (MACULA, MACULA), losses.pinpointer_loss),
    "tracer": (architecture.Tracer, FAN, losses.tracer_loss),
    "assessor": (architecture.Assessor, (ASSESSED, ASSESSED), losses.assessor_loss),
}
"""In the order of training: a new scout starts from the new locator."""
_FRESH_STEPS = {
    "scout": 11_000,
    "locator": 40_000,
    "refiner": 12_000,
    "pinpointer": 22_000,
    "tracer": 9000,
    "assessor": 1800,
}
_FURTHER_STEPS = {
    "scout": 0,
    "locator": 1000,
    "refiner": 600,
    "pinpointer": 600,
    "tracer": 600,
    "assessor": 300,
}
"""One site's photographs would make the scout forget the other cameras."""
_GENTLE_RATE = 3e-4
_TRACER_WINDOW = FAN[0], 160


def train_network(
    labels: list[Label],
    read: Reader,
    output: Path,
    say: Say,
    steps: Mapping[str, int],
    *,
    from_backbone: bool = False,
) -> None:
    """Train the networks further from the shipped weights, or afresh from the pretrained backbone.

    `steps` overrides a network's usual number of batches. One that gets none stays as it is in
    `output`, or else as it was shipped. Checkpoints go into `output` too, and a second call with
    the same labels carries on from them.
    """
    steps = {**(_FRESH_STEPS if from_backbone else _FURTHER_STEPS), **steps}
    _complete(output)
    offsets = disc_offsets(labels, read)
    labels = [without_offset(label, offsets) for label in labels]
    learning = [label for label in labels if label.for_learning]
    name = hashlib.sha256(repr((learning, from_backbone)).encode()).hexdigest()
    syllabus, trained = _syllabus(learning, read), set()
    for network in filter(steps.get, _NETWORKS):
        try:
            draw = syllabus[network]()
        except LabelsError as error:
            say(f"{error} The {network} is kept as it is.")
            continue
        kind, shape, loss = _NETWORKS[network]
        start: Path | None = SHIPPED_MODELS / f"{network}.onnx"
        if from_backbone:
            start = output / "locator.onnx" if network == "scout" else None
        course = Course(kind, shape, draw, loss, steps[network], start, name=name)
        # The assessor has so few grades to learn from that it must keep what the backbone knows.
        if network == "assessor" or not from_backbone:
            course = replace(course, rate=_GENTLE_RATE)
        learn(course, output / f"{network}.onnx", say)
        trained.add(network)
    if not trained and any(steps.values()):
        raise LabelsError("The train split has nothing for any network to learn from.")
    if trained - {"tracer", "assessor"}:
        tune_model(labels, read, output, say)


def tune_model(labels: list[Label], read: Reader, folder: Path, say: Say) -> None:
    """Fit the numbers of the model in a folder, on the `tuning` part and on `val`."""
    placed = [label for label in labels if label.disc or label.fovea]
    exact = (one for one in placed if one.disc_mask or not one.model_labelled)
    chosen = [one for one in exact if one.for_tuning or (one.split == "val" and one.disc_mask)]
    examples = [load_example(label, read, pole_only=True) for label in chosen]
    aside = [example for example in examples if example.label.for_tuning]
    say(f"tuning on {len(aside)} photographs that were set aside")
    tuning = tune(Network(folder), aside, [one for one in examples if one not in aside])
    (folder / TUNING_FILE).write_text(json.dumps(asdict(tuning), indent=2) + "\n")


def _complete(folder: Path) -> None:
    """Add the shipped files that a model lacks. Its numbers fit only the networks that it had."""
    if missing := [name for name in FILES if not (folder / name).exists()]:
        for name in {*missing, TUNING_FILE}:
            shutil.copyfile(SHIPPED_MODELS / name, folder / name)


def _syllabus(labels: list[Label], read: Reader) -> dict[str, Callable[[], Lessons]]:
    """How to make each network's lessons. Photographs are loaded only when they are needed."""
    known = [
        one
        for one in labels
        if one.disc or one.fovea or one.side or one.disc_mask or one.disc_out_of_view
    ]

    @cache
    def poles() -> list[Example]:
        # Without a disc, nothing says that a field is not a wide one.
        return [
            load_example(one, read, pole_only=True) for one in known if not one.disc_out_of_view
        ]

    def arches() -> Lessons:
        traced = (one for one in labels if any(one.arch) or (one.points and one.veins_mask))
        retinas = [load_retina(one, read, SQUARE, *one.points[:2]) for one in traced]
        return lessons.tracer_lessons(retinas, FAN, _TRACER_WINDOW)

    return {
        "scout": lambda: lessons.scout_lessons([load_example(one, read) for one in known]),
        "locator": lambda: lessons.locator_lessons(poles()),
        "refiner": lambda: lessons.refiner_lessons(poles()),
        "pinpointer": lambda: lessons.pinpointer_lessons(poles()),
        "tracer": arches,
        "assessor": lambda: lessons.assessor_lessons(poles()),
    }
