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
from fundusd.errors import UnreadableError, UsageError, needing

if TYPE_CHECKING:
    from fundus_detector.arrays import Pixels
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
    from fundusd.batch.evaluation import read_reduced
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
    sets = {key: measures.figures(part) for key, part in measures.by_set(outcomes).items()}
    if form is o.Listing.JSONL:
        write_jsonl({"source": key[0], "split": key[1], **found} for key, found in sets.items())
    else:
        write_table(
            measures.HEADING, ([*key, *measures.cells(found)] for key, found in sets.items())
        )
    if outcomes:
        page.write_text(render_page(outcomes, read_reduced), encoding="utf-8")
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
    locator_steps: Annotated[int, Option(min=0, help="network: batches of whole fields.")] = 25_000,
    refiner_steps: Annotated[int, Option(min=0, help="network: batches of discs.")] = 5000,
    tracer_steps: Annotated[int, Option(min=0, help="network: batches of arches.")] = 9000,
    pinpointer_steps: Annotated[int, Option(min=0, help="network: batches of foveas.")] = 22_000,
) -> None:
    """Train a method on the table's train split. Run it again to carry on after a stop."""
    from fundus_detector.labels import read_labels
    from fundusd.batch.evaluation import read_labelled

    with _explained():
        listed = [one for one in read_labels(labels, model_labels or ()) if one.split != "test"]
        output.mkdir(parents=True, exist_ok=True)
        if method is o.Method.REGRESSION:
            from fundus_detector.regression.training import train_regression

            train_regression(listed, read_labelled, output, say)
        elif method is o.Method.SHAPE:
            from fundus_detector.shape.training import train_shape

            train_shape(listed, read_labelled, output, say)
        else:
            with needing("train"):
                from fundus_detector.network.training.recipe import train_network
            steps = locator_steps, refiner_steps, tracer_steps, pinpointer_steps
            train_network(listed, read_labelled, output, say, *steps)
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
    from fundus_detector.method import SHIPPED_MODELS
    from fundus_detector.network.method import Network
    from fundus_detector.network.training.pairs import carry_foveas
    from fundus_detector.network.training.teach import make_label, needs_label, write_labels
    from fundusd.batch.evaluation import read_labelled

    with _explained():
        listed = [one for one in read_labels(labels) if one.split == "train"]
        if arch:
            _label_arches(listed, labels.parent, arch, model)
            return
        network, wanted = Network(model or SHIPPED_MODELS), [*filter(needs_label, listed)]
        made = [make_label(network, one, rgb) for one, rgb in _photographs(wanted)]
        made = list(carry_foveas(made, read_labelled))
    write_labels(made, labels.parent, network.model, sys.stdout)
    discs, foveas = sum(bool(m.disc) for m in made), sum(bool(m.fovea) for m in made)
    say(f"Of {len(made):,} photographs, {discs:,} got a disc and {foveas:,} a fovea.")


def _label_arches(listed: list["Label"], folder: Path, teacher: Path, model: Path | None) -> None:
    from fundus_detector.network.training.teach_arch import ArchTeacher, write_arch_labels
    from fundusd.batch.evaluation import read_labelled

    if not teacher.exists():
        with needing("train"):
            from fundus_detector.network.training.veins import train_teacher
        train_teacher(listed, read_labelled, teacher, say)
    trace = ArchTeacher(teacher, model)
    made = [found for one, rgb in _photographs(listed) if (found := trace(one, rgb))]
    write_arch_labels(made, folder, sys.stdout)
    whole = sum(found.points is not None for found in made)
    say(f"Of {len(listed):,} photographs, {whole:,} got an arch and {len(made) - whole:,} half.")


def _photographs(listed: list["Label"]) -> Iterator[tuple["Label", "Pixels"]]:
    from fundusd.batch.evaluation import read_labelled

    with progress("Labelling", lambda: len(listed)) as advance:
        for one in listed:
            yield one, read_labelled(one.image)
            advance(1)


@contextmanager
def _explained() -> Iterator[None]:
    from fundus_detector import ModelError
    from fundus_detector.labels import LabelsError

    try:
        yield
    except (LabelsError, ModelError, UnreadableError) as error:
        raise UsageError(str(error)) from None
