"""Commands that run, test and back up the daemon."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from fundusd.analysis.records import printable
from fundusd.cli.options import Config, open_queue
from fundusd.cli.show import counted, say


def demo(
    output: Annotated[
        Path, Option(file_okay=False, help="Where the objects and picture go.")
    ] = Path("demo"),
) -> None:
    """Run the whole loop on loopback, with a built-in camera and PACS."""
    from fundusd.admin.demo import run_demo

    run_demo(output, print)


def serve(config: Config = None) -> None:
    """Receive photographs over DICOM, and send their results on."""
    from fundusd import service
    from fundusd.config import load_settings
    from fundusd.logs import configure_logs

    settings = load_settings(config)
    configure_logs()
    service.serve(settings)


def check(config: Config = None) -> None:
    """Test the settings, the disk and every destination, and name the fix for each failure."""
    from fundusd.admin.check import run_checks
    from fundusd.config import load_settings

    failed = False
    for finding in run_checks(load_settings(config)):
        print(
            printable(f"{'FAIL' if finding.fix else 'ok':6}{finding.subject}: {finding.fact}"),
            flush=True,
        )
        if finding.fix:
            print(printable(f"      Fix: {finding.fix}"))
            failed = True
    raise typer.Exit(int(failed))


def backup(
    folder: Annotated[
        Path, Argument(file_okay=False, help="New, or an earlier backup to bring up to date.")
    ],
    config: Config = None,
) -> None:
    """Copy the queue and the spool, whether or not the daemon runs."""
    from fundusd.store.backup import back_up

    _, spool, database = open_queue(config)
    copied = back_up(spool, database, folder)
    say(f"Backed up to {folder}: the database and {counted(copied, 'new file')}.")


def migrate(config: Config = None) -> None:
    """Move a stopped daemon's queue from SQLite into the PostgreSQL database of the settings."""
    from fundusd.config import load_settings
    from fundusd.store import database as storage
    from fundusd.store.spool import Spool

    settings = load_settings(config).storage
    spool = Spool(settings.directory)
    say(f"Moved {counted(storage.migrate(settings, spool), 'job')}.")
    say(f"{spool.database} is no longer read. Delete it once the daemon runs well.")
