"""`fundusd fetch`."""

from typing import Annotated

import typer
from typer import Option

from fundusd.analysis.records import printable
from fundusd.cli import options as o
from fundusd.cli.show import progress, say
from fundusd.errors import UsageError
from fundusd.store.history import record_command


def fetch(
    source: Annotated[
        str | None, Option("--from", metavar="NAME", help="A source or a destination.")
    ] = None,
    study: o.Studies = None,
    since: Annotated[str | None, Option(metavar="DATE", help="The first study date.")] = None,
    until: Annotated[str | None, Option(metavar="DATE", help="The last; by default today.")] = None,
    dry_run: o.DryRun = False,
    config: o.Config = None,
) -> None:
    """Have a PACS send the daemon the photographs that it lacks. Live work goes first."""
    from fundusd.admin.fetch import Fetch, choose_source, days_or_studies
    from fundusd.admin.retrieve import Study

    def would_fetch(found: Study, count: int) -> None:
        print(printable(f"would fetch {count} of study {found.uid}"))

    keys = days_or_studies(study or [], since, until)
    settings, spool, database = o.open_queue(config)
    peer = choose_source(settings, source)
    if not (dry_run or spool.is_served()):
        raise UsageError("The PACS sends to the daemon, which is not running. Start it first.")
    if not dry_run:
        days = since and f"--since {keys[0]} --until {keys[-1]}"
        record_command(database, "fetch --from", peer.name, days or "--study …")
    run = Fetch(settings, spool, database, peer, would_fetch if dry_run else None)
    tally, failed = run.tally, False
    try:
        with progress("Fetching", lambda: len(keys)) as advance:
            for failure in run.run(keys, advance):
                say(failure)
                failed = True
    finally:
        say(f"Photographs: {', '.join(f'{n:,} {what}' for what, n in (+tally).items()) or 'none'}.")
    if tally["did not arrive"]:
        title = settings.listen.ae_title
        say(f'See that the PACS knows "{title}" at the daemon\'s address, then run this again.')
    raise typer.Exit(int(failed or bool(tally["did not arrive"])))
