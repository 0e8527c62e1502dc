"""Commands that run, test and back up the daemon."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from fundusd.analysis.records import printable
from fundusd.cli.options import Config, Listing, ListingOption, open_queue
from fundusd.cli.show import counted, moment, progress, say, write_jsonl, write_table
from fundusd.errors import UsageError
from fundusd.store.history import current_user, record_command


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


def check(
    deep: Annotated[
        bool, Option("--deep", help="Also check every stored file against its digest.")
    ] = False,
    config: Config = None,
) -> None:
    """Test the settings, the disk and every destination, and name the fix for each failure."""
    from fundusd.admin.check import run_checks
    from fundusd.config import load_settings

    settings, failed = load_settings(config), False
    changed_at = config.stat().st_mtime if config else 0
    for finding in run_checks(settings, progress, deep=deep, changed_at=changed_at):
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
    drop_pruned: Annotated[
        bool, Option("--drop-pruned", help="Delete the files of pruned jobs from the backup too.")
    ] = False,
    config: Config = None,
) -> None:
    """Copy the queue and the spool, whether or not the daemon runs, and check every copy."""
    from fundus_db.database import DatabaseError
    from fundus_db.files import count_stored_jobs
    from fundusd.store.backup import back_up

    _, spool, database = open_queue(config)
    try:
        record_command(database, "backup", folder.absolute(), "--drop-pruned" * drop_pruned)
    except DatabaseError as error:
        say(f"This backup is missing from the history: {error}.")
    with progress("Backing up", lambda: count_stored_jobs(database)) as advance:
        done = back_up(spool, database, folder, drop_pruned=drop_pruned, advance=advance)
    say(*(f"Passed over {stray}." for stray in done.strays))
    say(f"Backed up to {folder}: the database and {counted(done.files, 'new file')}.")
    _exit_with(done.damaged)


def restore(
    folder: Annotated[
        Path | None, Argument(file_okay=False, help="What `fundusd backup` wrote.")
    ] = None,
    files_only: Annotated[
        bool, Option("--files-only", help="Keep the queue, and mend only its damaged files.")
    ] = False,
    accept_damage: Annotated[
        bool, Option("--accept-damage", help="Go on even if some files have no sound copy.")
    ] = False,
    from_spool: Annotated[
        bool, Option("--from-spool", help="With no backup: queue every stored photograph anew.")
    ] = False,
    config: Config = None,
) -> None:
    """Check a backup, and then put it in place of a stopped daemon's queue."""
    from fundusd.config import load_settings
    from fundusd.store import restore as restoring

    if from_spool == bool(folder) or (from_spool and files_only):
        raise UsageError("Give either a backup's folder, or --from-spool.")
    storage = load_settings(config).storage
    if not folder:
        if not restoring.restore_from_spool(storage):
            say("The spool does not name its installation, so the objects will get new UIDs.")
        record_command(open_queue(config)[2], "restore --from-spool")
        say("Start the daemon. It will analyse every stored photograph, and send the results.")
        return
    with progress("Checking the backup", lambda: None) as advance:
        if files_only:
            done = restoring.restore_files(*open_queue(config)[1:], folder, advance)
        else:
            done = restoring.restore(storage, folder, accept_damage=accept_damage, advance=advance)
    record_command(open_queue(config)[2], "restore", folder.absolute(), "--files-only" * files_only)
    taken = f"{'' if files_only else 'the database and '}{counted(done.files, 'file')}"
    then = "Retry what they had stopped." if files_only else "Start the daemon."
    say(f"Restored from {folder}: {taken}. {then}")
    _exit_with(done.damaged)


def _exit_with(damaged: list[str]) -> None:
    if damaged:
        say("These have no sound copy. Have them sent again, or dismiss their jobs:", *damaged)
    raise typer.Exit(int(bool(damaged)))


def history(
    limit: Annotated[int, Option(min=1, help="How many, the newest first.")] = 50,
    form: ListingOption = Listing.TABLE,
    config: Config = None,
) -> None:
    """List the commands that changed or exported something, and who ran them."""
    from fundus_db.history import commands

    heading = "number", "at", "user", "command"
    found = commands(open_queue(config)[2], limit)
    rows = [(one.id, moment(one.at), one.user_name, one.text) for one in found]
    if form is Listing.JSONL:
        write_jsonl(dict(zip(heading, row, strict=True)) for row in rows)
    else:
        write_table(heading, rows)


def migrate(config: Config = None) -> None:
    """Move a stopped daemon's queue from SQLite into the PostgreSQL database of the settings."""
    from fundusd.config import load_settings
    from fundusd.store import database as storage
    from fundusd.store.spool import Spool

    settings = load_settings(config).storage
    spool, _ = Spool(settings.directory), current_user()
    say(f"Moved {counted(storage.migrate(settings, spool), 'job')}.")
    say(f"{spool.database} is no longer read. The next prune deletes it.")
