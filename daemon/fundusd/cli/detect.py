"""`fundusd detect`."""

from collections import Counter
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from fundusd.analysis.records import Record, detect_row
from fundusd.batch.inputs import Batch
from fundusd.batch.task import Regions, Task
from fundusd.cli.options import Jobs, Method, MethodOption, Model
from fundusd.cli.show import counted, progress, say, write_csv, write_jsonl, write_table
from fundusd.errors import UsageError


class Format(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"
    CSV = "csv"


class CropName(StrEnum):
    DISC = "disc"
    MACULA = "macula"
    FIELD = "field"


class Eye(StrEnum):
    LEFT = "L"
    RIGHT = "R"


def detect(
    paths: Annotated[
        list[Path], Argument(help="DICOM files, pictures and folders.", readable=False)
    ],
    form: Annotated[Format, Option("--format")] = Format.TABLE,
    method: MethodOption = Method.NETWORK,
    model: Model = None,
    output: Annotated[
        Path | None, Option(file_okay=False, help="Write a mask, a picture and DICOM objects here.")
    ] = None,
    mask_margin: Annotated[float | None, Option(min=0, max=2, help="In disc diameters.")] = None,
    explain: Annotated[bool, Option("--explain", help="Also draw the method's steps.")] = False,
    zones: Annotated[
        bool, Option("--zones", help="Also write the ETDRS subfields and screening circles.")
    ] = False,
    crop: Annotated[list[CropName] | None, Option(help="Also write this crop.")] = None,
    crop_size: Annotated[int, Option(min=1, max=8192, help="In pixels.")] = Regions.size,
    level: Annotated[
        bool, Option("--level", help="Turn zones and crops to the line from disc to fovea.")
    ] = False,
    mirror_to: Annotated[Eye | None, Option(help="Mirror crops of the other eye.")] = None,
    jobs: Jobs = None,
    cluster: Annotated[
        str | None, Option(metavar="ADDRESS", help="Use this Dask scheduler's workers.")
    ] = None,
    resume: Annotated[
        Path | None, Option(dir_okay=False, help="A journal: skip what an earlier run finished.")
    ] = None,
) -> None:
    """Find the landmarks in files and folders."""
    from fundusd.batch.detect import detect_all, journal_at

    if explain and not output:
        raise UsageError("--explain writes pictures, so it needs --output.")
    if (zones or crop) and not output:
        raise UsageError("--zones and --crop write pictures, so they need --output.")
    if not crop and (mirror_to or crop_size != Regions.size or (level and not zones)):
        raise UsageError("--mirror-to and --crop-size need --crop; --level needs it or --zones.")
    crops = tuple(dict.fromkeys(name.value for name in crop or ()))
    regions = Regions(zones, crops, crop_size, level, mirror_to.value if mirror_to else None)
    if cluster and jobs:
        raise UsageError("--cluster uses the cluster's workers, so it takes no --jobs.")
    batch, tally, passed_over = Batch(paths, output), Counter[str](), Counter[str]()
    tasks = (
        Task(path, batch.stem(path), method.value, model, mask_margin, explain, regions)
        for path in batch.files(passed_over)
    )
    with (
        journal_at(resume, method, model) as journal,
        progress("Detecting", lambda: sum(1 for _ in batch)) as advance,
    ):

        def records() -> Iterator[Record]:
            for record in detect_all(tasks, jobs, cluster, journal):
                tally[record["status"]] += 1
                advance(1)
                yield record

        if form is Format.JSONL:
            write_jsonl(records())
        elif form is Format.CSV:
            write_csv(map(detect_row, records()))
        else:
            heading = "status", "side", "disc", "fovea", "source"
            write_table(heading, map(_row, records()), (10, 4, 16, 16, 0))
    if passed_over:
        kinds = ", ".join(f"{n:,} {kind}" for kind, n in passed_over.items())
        say(f"Passed over as hidden or no picture: {kinds}. Name a file to have it read.")
    if not tally:
        raise UsageError("No DICOM file or picture was found.")
    say(
        f"{counted(tally.total(), 'file')}: "
        + ", ".join(f"{n:,} {status}" for status, n in tally.items())
    )
    raise typer.Exit(1 if tally["error"] else 0)


def _row(record: Record) -> list[Any]:
    points = (record[name] for name in ("disc", "fovea"))
    cells = [
        f"{p['x']:.0f}, {p['y']:.0f}{'' if p['in_view'] else ' out'}" if p else "-" for p in points
    ]
    source = ": ".join(filter(None, (record["source"], record["reason"])))
    return [record["status"], record["side"]["value"] if record["side"] else "-", *cells, source]
