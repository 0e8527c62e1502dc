"""Commands that measure and train a method on labelled photographs."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from fundusd.cli import options as o
from fundusd.cli.show import progress, say, write_jsonl, write_table
from fundusd.errors import UnreadableError, UsageError

if TYPE_CHECKING:
    from fundus_detector.evaluation.measures import Outcome
    from fundus_detector.labels import Label

Labels = Annotated[Path, Argument(metavar="LABELS.csv", help="One row for each photograph.")]


def evaluate(
    labels: Labels,
    method: o.MethodOption = o.Method.NETWORK,
    model: o.Model = None,
    split: Annotated[list[str] | None, Option(help="Only these: train, tuning, val, test.")] = None,
    source: Annotated[list[str] | None, Option(help="Only these sources.")] = None,
    page: Annotated[Path, Option(dir_okay=False, help="Error curves and worst cases.")] = Path(
        "evaluation.html"
    ),
    form: o.ListingOption = o.Listing.TABLE,
    jobs: o.Jobs = None,
) -> None:
    """Measure a method against labels, for each source and split."""
    from fundus_detector.evaluation import measures
    from fundus_detector.evaluation.page import render_page
    from fundus_detector.labels import read_labels
    from fundusd.batch.evaluation import offsets_for, read_reduced
    from fundusd.processes.pool import spread

    with _explained():
        listed = read_labels(labels)
    chosen = [
        one
        for one in listed
        if (not split or {one.split, one.part} & set(split))
        and (not source or one.source in source)
    ]
    if not chosen:
        raise UsageError(f"{labels} has no photograph of that split and source.")
    if not page.parent.is_dir():
        raise UsageError(f"{page} cannot be written: there is no folder {page.parent}.")
    with _explained():
        offsets = offsets_for(chosen, listed)
    outcomes = []
    with progress("Evaluating", lambda: len(chosen)) as advance:
        for one, answer in spread(partial(_evaluate_one, method.value, model), chosen, jobs):
            if isinstance(answer, UnreadableError):
                say(
                    str(answer)
                    if str(one.image.parent) in str(answer)
                    else f"{one.image}: {answer}"
                )
            else:
                outcomes.append(answer)
            advance(1)
    sets = {key: measures.figures(part, offsets) for key, part in measures.by_set(outcomes).items()}
    if form is o.Listing.JSONL:
        write_jsonl({"source": key[0], "split": key[1], **found} for key, found in sets.items())
    else:
        write_table(
            measures.HEADING, ([*key, *measures.cells(found)] for key, found in sets.items())
        )
    if outcomes:
        page.write_text(render_page(outcomes, offsets, read_reduced), encoding="utf-8")
        say(f"The curves and the worst cases are in {page}.")
    raise typer.Exit(int(len(outcomes) < len(chosen)))


def _evaluate_one(method: str, model: Path | None, label: "Label") -> "Outcome":
    from fundusd.batch.evaluation import evaluate_one

    return evaluate_one(method, model, label)


def train(
    method: Annotated[o.Method, Argument()],
    labels: Labels,
    output: Annotated[Path, Option(file_okay=False, help="The folder for the model.")] = Path(
        "model"
    ),
    model_labels: Annotated[
        list[Path] | None, Option(help="A table that `fundusd label` wrote.")
    ] = None,
    from_backbone: Annotated[
        bool, Option("--from-backbone", help="network: start afresh, not from the shipped weights.")
    ] = False,
    scout_steps: Annotated[int | None, Option(min=0, help="network: batches of any field.")] = None,
    locator_steps: Annotated[
        int | None, Option(min=0, help="network: batches of 45° fields.")
    ] = None,
    refiner_steps: Annotated[int | None, Option(min=0, help="network: batches of discs.")] = None,
    tracer_steps: Annotated[int | None, Option(min=0, help="network: batches of arches.")] = None,
    pinpointer_steps: Annotated[
        int | None, Option(min=0, help="network: batches of foveas.")
    ] = None,
    assessor_steps: Annotated[int | None, Option(min=0, help="network: batches of grades.")] = None,
) -> None:
    """Train a method on the table's train split. Run it again to carry on after a stop."""
    from fundus_detector.labels import read_labels
    from fundusd.batch import training

    asked = {
        "scout": scout_steps,
        "locator": locator_steps,
        "refiner": refiner_steps,
        "tracer": tracer_steps,
        "pinpointer": pinpointer_steps,
        "assessor": assessor_steps,
    }
    steps = {name: count for name, count in asked.items() if count is not None}
    with _explained():
        listed = read_labels(labels, model_labels or ())
        training.train(method.value, listed, output, say, steps, from_backbone=from_backbone)
    say(f"Use it with: --method {method} --model {output}")


def label(
    labels: Labels,
    model: o.Model = None,
    arch: Annotated[
        Path | None,
        Option(
            metavar="TEACHER.onnx",
            dir_okay=False,
            help="Trace arches with this teacher, trained first if it is not there.",
        ),
    ] = None,
) -> None:
    """Print model labels for the train split: the landmarks that it lacks, or its arches."""
    from fundus_detector.labels import read_labels
    from fundusd.batch import training

    with _explained():
        listed, folder = read_labels(labels), labels.parent
        if arch:
            teacher = training.arch_teacher(listed, arch, model, say)
            say(training.label_arches(listed, folder, teacher, _labelling, sys.stdout))
        else:
            say(training.label_points(listed, folder, model, _labelling, sys.stdout))


def _labelling(listed: list["Label"]) -> Iterator["Label"]:
    with progress("Labelling", lambda: len(listed)) as advance:
        for one in listed:
            yield one
            advance(1)


@contextmanager
def _explained() -> Iterator[None]:
    from fundus_detector import ModelError
    from fundus_detector.labels import LabelsError

    try:
        yield
    except (LabelsError, ModelError, UnreadableError) as error:
        raise UsageError(str(error)) from None
