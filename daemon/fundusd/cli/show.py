"""Printing. Text from a header or a file name stays text, in a terminal and in a spreadsheet."""

import csv
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from itertools import chain
from typing import Any, TextIO

from fundusd.analysis.records import Record, printable


def say(*lines: str) -> None:
    """Tell the person, on stderr."""
    for line in lines:
        print(printable(line), file=sys.stderr)


def moment(seconds: float) -> str:
    """Format a Unix time as ISO 8601, in local time."""
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="seconds")


def counted(count: int, noun: str) -> str:
    """Join a number and its noun, as in "1,200 jobs"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def write_jsonl(records: Iterable[Record], stream: TextIO | None = None) -> None:
    """Print each record as a line of JSON."""
    for record in records:
        print(json.dumps(record), file=stream, flush=True)


def write_csv(
    rows: Iterable[Record], stream: TextIO | None = None, columns: Sequence[str] = ()
) -> None:
    """Print rows as CSV under the first one's keys, or carry on a table that has `columns`."""
    writer = csv.writer(stream or sys.stdout, lineterminator="\n")
    for row in rows:
        if not columns:
            writer.writerow(columns := list(row))
        writer.writerow(_cell(row.get(column)) for column in columns)


def _cell(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    # A spreadsheet runs what starts like a formula, and some split cells at a semicolon.
    return re.sub(r'(^|;)(?=[\s"]*[=+\-@])', r"\1'", printable(value))


def write_table(
    heading: Sequence[str], rows: Iterable[Sequence[Any]], widths: Sequence[int] = ()
) -> None:
    """Print aligned columns. With `widths`, each row is printed as soon as it comes."""
    lines: Iterable[list[str]] = ([*map(printable, row)] for row in chain([heading], rows))
    if not widths:
        lines = list(lines)
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for cells in lines:
        print("  ".join(map(str.ljust, cells, widths)).rstrip(), flush=True)


@contextmanager
def progress(what: str, total: Callable[[], int | None]) -> Iterator[Callable[[int], None]]:
    """Show a progress bar if stderr is a terminal, and give the function that advances it."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    console = Console(stderr=True, soft_wrap=True)
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task(what, total=total())
        yield lambda steps: bar.advance(task, steps)
