"""The `fundusd` command."""

import sys
from typing import Annotated

import typer

from fundusd import __version__
from fundusd.cli import daemon, detect, export, fetch, models, queue, replay, report, users
from fundusd.cli.show import say
from fundusd.errors import UsageError
from fundusd.privacy import silence_libraries

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(daemon.demo, daemon.serve, daemon.check, daemon.migrate),
    *(daemon.backup, daemon.restore, daemon.history),
    *(detect.detect, replay.replay, fetch.fetch, export.export, report.report),
    *(models.evaluate, models.train, models.label),
):
    app.command()(command)
app.add_typer(queue.app, name="queue")
app.add_typer(users.app, name="user")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"fundusd {__version__}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    """Find the optic disc, fovea and arch in fundus photographs, and report them to a PACS."""
    silence_libraries()


def main() -> None:
    """Run the command line, and turn an expected error into a message and an exit status."""
    try:
        app(prog_name="fundusd")
    except UsageError as error:
        say(*str(error).splitlines())
        sys.exit(2)
    except OSError as error:
        say(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.")
        sys.exit(1)
    except Exception as error:
        # Imported only now, so that commands without a queue never load SQLAlchemy.
        from fundus_db.database import DatabaseError

        if not isinstance(error, DatabaseError):
            raise
        say(str(error))
        sys.exit(1)
