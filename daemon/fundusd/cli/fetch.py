"""`fundusd fetch`."""

import re
from collections import Counter
from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from fundusd.analysis.records import printable
from fundusd.cli import options as o
from fundusd.cli.show import progress, say
from fundusd.errors import UsageError
from fundusd.store.selection import day

if TYPE_CHECKING:
    from fundusd.config import Peer, Settings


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
    from fundus_db.studies import instances_of_study
    from fundusd.admin.retrieve import FIND, MOVE, Archive, RetrieveError, Study
    from fundusd.deliver.cstore import UnreachableError, connect

    keys = _keys(study or [], since, until)
    settings, spool, database = o.open_queue(config)
    peer, title, tally = _source(settings, source), settings.listen.ae_title, Counter[str]()
    if not (dry_run or spool.is_served()):
        raise UsageError("The PACS sends to the daemon, which is not running. Start it first.")

    def take(archive: Archive, found: Study) -> None:
        known = instances_of_study(database, found.uid, found.patient_id)
        for series, instances in archive.photographs(found):
            new = [one for one in instances if one not in known]
            tally["already here"] += len(instances) - len(new)
            if new and dry_run:
                tally["would be fetched"] += len(new)
                print(printable(f"would fetch {len(new)} of study {found.uid}"))
            elif new:
                if spool.free_bytes() < 4 * settings.storage.reserve_mb * 2**20:
                    raise OSError("Stopped, to leave the disk that is left to live photographs")
                try:
                    archive.move(found, series, new)
                finally:
                    # The queue is the witness, whatever the PACS says that it sent.
                    known = instances_of_study(database, found.uid, found.patient_id)
                    came = len(known & {*new})
                    tally.update({"fetched": came, "did not arrive": len(new) - came})

    failed = False
    try:
        with (
            connect(title, peer, [FIND, MOVE]) as link,
            progress("Fetching", lambda: len(keys)) as advance,
        ):
            archive = Archive(link, title)
            for key in keys:
                studies = archive.studies(key)
                if isinstance(key, str) and not studies:
                    say(f"{peer.name} has no study {key}.")
                    failed = True
                for found in studies:
                    try:
                        take(archive, found)
                    except RetrieveError as error:
                        say(f"Study {found.uid}: {error}.")
                        failed = True
                advance(1)
    except (UnreachableError, RetrieveError) as error:
        say(f'Cannot fetch from "{peer.name}": {error}.')
        failed = True
    finally:
        say(f"Photographs: {', '.join(f'{n:,} {what}' for what, n in (+tally).items()) or 'none'}.")
    if tally["did not arrive"]:
        say(f'See that the PACS knows "{title}" at the daemon\'s address, then run this again.')
    raise typer.Exit(int(failed or bool(tally["did not arrive"])))


def _keys(studies: list[str], since: str | None, until: str | None) -> list[date | str]:
    if bool(studies) == bool(since) or (studies and until):
        raise UsageError("Say what to fetch: either --study, or --since and perhaps --until.")
    for wrong in (one for one in studies if not re.fullmatch(r"[0-9.]{1,64}", one)):
        raise UsageError(f'"{wrong}" is not a UID.')
    if not since:
        return [*dict.fromkeys(studies)]
    first, last = day(since), day(until) if until else datetime.now().astimezone().date()
    if last < first:
        raise UsageError(f"The first day, {first}, is after the last, {last}.")
    return [first + timedelta(days) for days in range((last - first).days + 1)]


def _source(settings: "Settings", name: str | None) -> "Peer":
    from fundusd.net.ports import addresses_of

    peers = {p.name: p for p in (*settings.destinations, *settings.sources) if p.host}
    only = settings.sources or [*peers.values()]
    peer = peers.get(name) if name else only[0] if len(only) == 1 else None
    if peer is None:
        known = f"one of: {', '.join(peers)}" if peers else "once it is listed under [[sources]]"
        raise UsageError(f"Name the PACS with --from, {known}.")
    addresses = addresses_of(peer.host)
    if addresses and not any(settings.sender_label(peer.ae_title or "", at) for at in addresses):
        raise UsageError(
            f'"{peer.name}" would be refused when it sends. '
            f'Add "{peer.ae_title}" at {addresses[0]} to [[senders]].'
        )
    return peer
