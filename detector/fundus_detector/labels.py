"""Tables of labelled photographs, for training and evaluation."""

import csv
import hashlib
import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np

from fundus_detector.arrays import Array, Pixels, Point

Reader = Callable[[Path], Pixels]
"""Reads a picture at full size. The caller brings it, since this package knows no file format."""

POINT_COLUMNS = tuple(f"p{number}" for number in range(1, 17))
_SIDES = {"l": "L", "left": "L", "os": "L", "r": "R", "right": "R", "od": "R"}
_SPLITS = ("train", "val", "test")


class LabelsError(ValueError):
    """A labels table cannot be used; the message says where and why."""


@dataclass(frozen=True)
class Grades:
    """A grader's word on a photograph's quality, on DeepDRiD's scales."""

    accepted: bool
    clarity: int
    """From 1 to 10, the best."""
    artefact: int
    """From 0, none, to 10."""


@dataclass(frozen=True)
class Label:
    """What is known of one photograph. None is unknown."""

    image: Path
    source: str = "site"
    split: str = "train"
    patient: str = ""
    published_scale: float = 1.0
    disc: Point | None = None
    fovea: Point | None = None
    side: str | None = None
    disc_mask: Path | None = None
    vessels_mask: Path | None = None
    veins_mask: Path | None = None
    points: tuple[Point, ...] = ()
    """The shape model's 16; or only the first two, the disc and the fovea."""
    arch: tuple[tuple[Point, ...], tuple[Point, ...]] = (), ()
    """Points along the upper and the lower temporal vein, from the disc outwards."""
    note: str = ""
    model_labelled: bool = False
    """Whether a model placed a point. Such a point serves for "right", and is not exact."""
    disc_out_of_view: bool = False

    @property
    def grades(self) -> Grades | None:
        """From a note such as "quality 1; clarity 8; artefact 0"."""
        found = {
            name: int(value) for name, value in re.findall(r"(\w+) (\d{1,2})\b", self.note.lower())
        }
        if not {"quality", "clarity", "artefact"} <= found.keys():
            return None
        return Grades(found["quality"] > 0, found["clarity"], found["artefact"])

    @property
    def person(self) -> str:
        return self.patient or self.image.stem.split("_")[0]

    @property
    def for_tuning(self) -> bool:
        """Whether it is in the fixed eighth of `train`, by patient, that no model learns from."""
        lot = hashlib.sha256(f"{self.source}/{self.person}".encode()).digest()[0]
        return self.split == "train" and lot % 8 == 0

    @property
    def part(self) -> str:
        """The split, with the part of `train` that is set aside called `tuning`."""
        return "tuning" if self.for_tuning else self.split

    @property
    def for_learning(self) -> bool:
        return self.split == "train" and not self.for_tuning


def listed_name(label: Label, folder: Path) -> str:
    """How a table in `folder` names the photograph."""
    image = label.image
    return (image.relative_to(folder) if image.is_relative_to(folder) else image).as_posix()


def at_most(count: int, labels: list[Label], random: np.random.Generator) -> list[Label]:
    return [labels[index] for index in random.permutation(len(labels))[:count]]


def read_mask(path: Path, read: Reader) -> Array:
    """(rows, columns), bool. Masks are saved as 0 and 255, or as 0 and 1."""
    grey = read(path).max(axis=2)
    return np.asarray(grey > grey.max() / 2)


def read_labels(table: Path, model_labels: Iterable[Path] = ()) -> list[Label]:
    """Read a table. `model_labels` add the points that its photographs lack."""
    labels = [_label(row, table.parent, where) for where, row in _rows(table)]
    if not labels:
        raise LabelsError(f"{table} lists no photograph.")
    for more in model_labels:
        made = (_label(row, table.parent, where) for where, row in _rows(more))
        by_image = {label.image: label for label in made}
        labels = [_completed(label, by_image.get(label.image, label)) for label in labels]
    return labels


def _completed(label: Label, extra: Label) -> Label:
    disc, fovea = label.disc or extra.disc, label.fovea or extra.fovea
    if (disc, fovea) != (label.disc, label.fovea):
        label = replace(label, disc=disc, fovea=fovea, model_labelled=True)
    if extra.disc_out_of_view and not disc:
        label = replace(label, disc_out_of_view=True)
    return label if label.points else replace(label, points=extra.points, arch=extra.arch)


def _rows(table: Path) -> Iterator[tuple[str, dict[str, str]]]:
    try:
        lines = table.read_text(encoding="utf-8-sig").splitlines(keepends=True)
    except OSError as error:
        raise LabelsError(f"{table} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise LabelsError(f'{table} is not UTF-8 text. Save it as "CSV UTF-8".') from error
    try:
        start, delimiter, names = _find_heading(lines, table)
        reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True)
        for row in reader:
            cells = [cell.strip() for cell in row]
            where = f"{table}, line {start + 1 + reader.line_num}"
            if any(cells[len(names) :]):
                raise LabelsError(f"{where} has more cells than the heading has columns.")
            named = dict(zip(names, cells, strict=False))
            if any(cells) and "image" in names:
                yield where, named
            elif any(cells) and named.get("status") not in ("error", "skipped"):
                yield where, _from_result(named)
    except csv.Error as error:
        raise LabelsError(f"{table} is not a CSV table: {error}.") from error


def _from_result(row: dict[str, str]) -> dict[str, str]:
    """Put a row of `fundusd detect --format csv` in a labels table's terms."""
    # The apostrophe keeps a spreadsheet from running the name.
    image = re.sub(r"""(^|;)'(?=[\s"]*[=+\-@])""", r"\1", row.pop("source", ""))
    if row.get("disc_in_view", "").lower() in ("true", "false"):
        del row["disc_in_view"]  # It speaks of the centre: some of the disc shows either way.
    if row.get("fovea_in_view", "").lower() == "false":
        row |= {"fovea_x": "", "fovea_y": ""}
    return {"side": row.get("side_value", ""), **row, "image": image}


def _find_heading(lines: list[str], table: Path) -> tuple[int, str, list[str]]:
    for path_column, (number, line) in product(("image", "source"), enumerate(lines[:20])):
        for delimiter in ",;\t":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            names = [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in cells]
            if path_column in names:
                if twice := {name for name in names if name and names.count(name) > 1}:
                    raise LabelsError(f'{table} has the column "{min(twice)}" twice.')
                return number, delimiter, names
    raise LabelsError(f'{table} has no heading with an "image" column, or else "source".')


def _label(row: dict[str, str], folder: Path, where: str) -> Label:
    def number(name: str) -> float | None:
        if not row.get(name):
            return None
        if re.fullmatch(r"[1-9],\d{3}", row[name]) and name != "published_scale":
            raise LabelsError(
                f'{where}: {name} is "{row[name]}", which could be thousands. Use no comma.'
            )
        with suppress(ValueError):
            if math.isfinite(value := float(row[name].replace(",", "."))):
                return value
        raise LabelsError(f'{where}: {name} is "{row[name]}", which is not a number.')

    def point(name: str) -> Point | None:
        x, y = number(f"{name}_x"), number(f"{name}_y")
        if (x is None) != (y is None):
            raise LabelsError(f"{where}: give both {name}_x and {name}_y, or neither.")
        return None if x is None or y is None else (x, y)

    def line(name: str) -> tuple[Point, ...]:
        with suppress(ValueError):
            values = np.array(row.get(name, "").split(), float).reshape(-1, 2)
            if np.isfinite(values).all() and len(values) != 1:
                return tuple((x, y) for x, y in values.tolist())
        raise LabelsError(
            f"{where}: {name} must be x and y of two or more points, with spaces between."
        )

    def path(name: str) -> Path | None:
        return folder / row[name].replace("\\", "/") if row.get(name) else None

    image, side = path("image"), row.get("side", "").lower()
    split = row.get("split", "").lower() or "train"
    if image is None:
        raise LabelsError(f"{where} names no image.")
    if side and side not in _SIDES:
        raise LabelsError(f'{where}: side is "{row["side"]}". Write L or R.')
    if split not in _SPLITS:
        raise LabelsError(f'{where}: split is "{row["split"]}". Write train, val or test.')
    if (in_view := row.get("disc_in_view", "").lower()) not in ("", "yes", "no"):
        raise LabelsError(f'{where}: disc_in_view is "{row["disc_in_view"]}". Write yes or no.')
    given = [point(name) for name in POINT_COLUMNS]
    points = tuple(filter(None, given))
    if len(points) not in (0, 2, len(given)) or None in given[: len(points)]:
        raise LabelsError(f"{where}: give all of p1 to p16, or only p1 and p2, or none.")
    if (row.get("superior") or row.get("inferior")) and not points:
        raise LabelsError(f"{where}: an arch needs p1 and p2, its disc and fovea.")
    return Label(
        image=image,
        points=points,
        arch=(line("superior"), line("inferior")),
        source=row.get("source") or "site",
        split=split,
        patient=row.get("patient", ""),
        published_scale=number("published_scale") or 1.0,
        disc=point("disc"),
        fovea=point("fovea"),
        side=_SIDES.get(side),
        disc_mask=path("disc_mask"),
        vessels_mask=path("vessels_mask"),
        veins_mask=path("veins_mask"),
        note=row.get("note", ""),
        model_labelled="model-labelled" in row.get("note", ""),
        disc_out_of_view=in_view == "no",
    )
