"""Training the network method from labels to a folder that `--model` takes."""

import json
import shutil
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from fundus_detector.labels import Label, Reader
from fundus_detector.method import SHIPPED_MODELS
from fundus_detector.network.method import FILES, Network, Tuning
from fundus_detector.network.training.architecture import Locator, Pinpointer, Refiner, Tracer
from fundus_detector.network.training.examples import centre_discs, load_example
from fundus_detector.network.training.fans import load_retina
from fundus_detector.network.training.fit import learn
from fundus_detector.network.training.lessons import (
    locator_lessons,
    pinpointer_lessons,
    refiner_lessons,
    shows_macula,
    tracer_lessons,
)
from fundus_detector.network.training.losses import (
    locator_loss,
    pinpointer_loss,
    refiner_loss,
    tracer_loss,
)
from fundus_detector.network.training.tuning import UNTUNED, tune
from fundus_detector.network.views import CLOSE_UP, FAN, MACULA, OVERVIEW, SQUARE

Say = Callable[[str], None]
_TRACER_WINDOW = FAN[0], 160


def train_network(
    labels: list[Label],
    read: Reader,
    output: Path,
    say: Say,
    locator_steps: int,
    refiner_steps: int,
    tracer_steps: int,
    pinpointer_steps: int,
) -> None:
    """Checkpoints go into `output` too, and a second call carries on from them.

    A network that gets no steps stays as it is in `output`, or else as it was shipped.
    """
    for name in FILES:
        if not (output / name).exists():
            shutil.copyfile(SHIPPED_MODELS / name, output / name)
    locator, refiner, tracer, numbers, pinpointer = (output / name for name in FILES)
    traced = [label for label in labels if label.for_learning and any(label.arch)]
    if tracer_steps and traced:
        say(f"learning the arch from {len(traced)} photographs")
        masked = (one for one in labels if one.for_learning and one.points and one.veins_mask)
        retinas = [
            load_retina(one, read, SQUARE, *one.points[:2])
            for one in dict.fromkeys([*traced, *masked])
        ]
        lessons = tracer_lessons(retinas, FAN, _TRACER_WINDOW)
        learn(Tracer, lessons, tracer_loss, tracer_steps, FAN, tracer, say)
    elif tracer_steps:
        say("No photograph has an arch, so the tracer is kept as it is.")
    if not (locator_steps or refiner_steps or pinpointer_steps):
        return
    wanted = [
        label
        for label in labels
        if label.for_learning and (label.disc or label.fovea or label.side or label.disc_mask)
    ]
    examples, habit = centre_discs([load_example(label, read) for label in wanted])
    if pinpointer_steps and not any(map(shows_macula, examples)):
        say("No photograph has both disc and fovea, so the pinpointer is kept as it is.")
        if not (locator_steps or refiner_steps):
            return
        pinpointer_steps = 0
    say(f"learning from {len(examples)} photographs")
    if locator_steps:
        lessons = locator_lessons(examples)
        learn(Locator, lessons, locator_loss, locator_steps, (OVERVIEW, OVERVIEW), locator, say)
    if refiner_steps:
        lessons = refiner_lessons(examples)
        learn(Refiner, lessons, refiner_loss, refiner_steps, (CLOSE_UP, CLOSE_UP), refiner, say)
    if pinpointer_steps:
        lessons, shape = pinpointer_lessons(examples), (MACULA, MACULA)
        learn(Pinpointer, lessons, pinpointer_loss, pinpointer_steps, shape, pinpointer, say)

    _save(UNTUNED, numbers)
    exact = [label for label in labels if (label.disc or label.fovea) and not label.model_labelled]
    aside = [load_example(label, read) for label in exact if label.for_tuning]
    others = [
        load_example(label, read) for label in exact if label.split == "val" and label.disc_mask
    ]
    say(f"tuning on {len(aside)} photographs that were set aside")
    _save(tune(Network(output), aside, others, round(float(habit[1]) / SQUARE, 5)), numbers)


def _save(tuning: Tuning, path: Path) -> None:
    path.write_text(json.dumps(asdict(tuning), indent=2) + "\n")
