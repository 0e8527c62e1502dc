"""`fundusd export`."""

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from fundusd.analysis.records import Record
from fundusd.cli import options as o
from fundusd.cli.show import counted, moment, say, write_csv, write_jsonl
from fundusd.errors import UsageError
from fundusd.store.history import record_command
from fundusd.store.selection import select


class Format(StrEnum):
    CSV = "csv"
    JSONL = "jsonl"


def export(
    patient: o.Patients = None,
    study: o.Studies = None,
    sender: o.Senders = None,
    camera: o.Cameras = None,
    state: o.States = None,
    since: o.Since = None,
    until: o.Until = None,
    form: Annotated[Format, Option("--format")] = Format.CSV,
    output: Annotated[Path | None, Option(dir_okay=False, help="In place of stdout.")] = None,
    masks: Annotated[
        Path | None, Option(file_okay=False, help="Write each disc mask here, as PNG.")
    ] = None,
    resume: Annotated[
        Path | None,
        Option(dir_okay=False, help="A bookmark file: give only what is new since the last run."),
    ] = None,
    config: o.Config = None,
) -> None:
    """Write results as a table, in the order that they were made."""
    from fundusd.admin.export import (
        Bookmark,
        as_row,
        columns_of,
        drop_unfinished_row,
        export_records,
    )

    if resume and (state or until):
        raise UsageError("--resume takes no --state or --until: it would miss what they pass over.")
    selection = select(None, study, sender, state, since, until, patient, camera)
    settings, spool, database = o.open_queue(config)
    mark, count = Bookmark.load(resume, database.installation), 0
    carries_on = bool(mark.result and output and drop_unfinished_row(output))
    options = "--masks" * bool(masks), f"--resume (after result {mark.result})" * bool(resume)
    record_command(database, "export", *options, selection=selection)

    def records() -> Iterator[Record]:
        nonlocal count
        for record in export_records(settings, spool, database, selection, mark, masks):
            count += 1
            record["received"] = moment(record["received"])
            if form is Format.CSV and record["study_lacks"] is not None:
                record["study_lacks"] = ", ".join(record["study_lacks"]) or "nothing"
            yield record

    file = output and output.open("a" if carries_on else "w", encoding="utf-8", newline="")
    with file or nullcontext(sys.stdout) as stream:
        if form is Format.CSV:
            write_csv(
                map(as_row, records()), stream, columns_of(output) if output and carries_on else ()
            )
        else:
            write_jsonl(records(), stream)
        stream.flush()
    if resume:
        mark.save(resume, output)
    say(f"{counted(count, 'result')} exported.")
