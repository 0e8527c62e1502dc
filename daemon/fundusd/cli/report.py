"""`fundusd report`."""

from enum import StrEnum
from typing import Annotated

from typer import Option

from fundusd.cli import options as o
from fundusd.cli.show import say, write_csv, write_jsonl, write_table


class Group(StrEnum):
    """What a row stands for."""

    CAMERA = "camera"
    SENDER = "sender"
    OPERATOR = "operator"
    MONTH = "month"


class Format(StrEnum):
    """How the rows are printed."""

    TABLE = "table"
    JSONL = "jsonl"
    CSV = "csv"


def report(
    by: Annotated[Group, Option(help="What a row stands for.")] = Group.CAMERA,
    sender: o.Senders = None,
    camera: o.Cameras = None,
    form: Annotated[Format, Option("--format")] = Format.TABLE,
    config: o.Config = None,
) -> None:
    """Count the photographs, and the shares that fell short, including those since pruned."""
    from fundus_db import tallies
    from fundusd.store.report import percent, with_shares

    _, _, database = o.open_queue(config)
    while tallies.count_due(database):
        pass
    totals = tallies.totals(database, by.value, cameras=camera or (), senders=sender or ())
    rows = [*map(with_shares, totals)]
    if not rows:
        say("No photographs have been counted.")
    elif form is Format.JSONL:
        write_jsonl(rows)
    elif form is Format.CSV:
        write_csv(rows)
    else:
        write_table(
            [name.replace("_", " ") for name in rows[0]],
            (
                [
                    row[by] or "unknown",
                    row["photographs"],
                    *(percent(row[s]) for s in tallies.SHARES),
                ]
                for row in rows
            ),
        )
