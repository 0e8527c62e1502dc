"""Having a PACS send the daemon the photographs that it lacks."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta

from fundus_db.database import Database
from fundus_db.studies import instances_of_study
from fundusd.admin.retrieve import FIND, MOVE, Archive, Study
from fundusd.config import Peer, Settings
from fundusd.deliver.cstore import UnreachableError, connect
from fundusd.errors import UsageError
from fundusd.net.ports import addresses_of
from fundusd.store.selection import day
from fundusd.store.spool import Spool


@dataclass
class Fetch:
    """One run of fetching. A `dry_run` function is told of each series, and nothing is moved."""

    settings: Settings
    spool: Spool
    database: Database
    source: Peer
    dry_run: Callable[[Study, int], None] | None = None
    tally: Counter[str] = field(default_factory=Counter)
    """Photographs, by what became of them."""

    def run(self, keys: Sequence[date | str], advance: Callable[[int], None]) -> Iterator[str]:
        """Fetch the studies of these days or UIDs, and yield a message for each failure."""
        title = self.settings.listen.ae_title
        try:
            with connect(title, self.source, [FIND, MOVE]) as link:
                archive = Archive(link, title)
                for key in keys:
                    studies = archive.studies(key)
                    yield from (f"{key}: {trouble}." for trouble in archive.take_troubles())
                    if isinstance(key, str) and not studies:
                        yield f"{self.source.name} has no study {key}."
                    for study in studies:
                        self._fetch_study(archive, study)
                        for trouble in archive.take_troubles():
                            yield f"Study {study.uid}: {trouble}."
                    advance(1)
        except UnreachableError as error:
            yield f'Cannot fetch from "{self.source.name}": {error}.'

    def _fetch_study(self, archive: Archive, study: Study) -> None:
        known = instances_of_study(self.database, study.uid, study.patient_id)
        for series, instances in archive.photographs(study):
            new = [one for one in instances or () if one not in known]
            self.tally["already here"] += len(instances or ()) - len(new)
            if instances is None:
                self.tally["unlisted series or studies asked for whole"] += 1
            elif not new:
                continue
            if self.dry_run:
                self.tally["would be fetched"] += len(new)
                self.dry_run(study, len(new))
                continue
            if self.spool.free_bytes() < 4 * self.settings.storage.reserve_mb * 2**20:
                raise OSError("Stopped, to leave the disk that is left to live photographs")
            try:
                archive.move(study, series, new or None)
            finally:
                # The queue shows what arrived, whatever the PACS says that it sent.
                before, known = (
                    known,
                    instances_of_study(self.database, study.uid, study.patient_id),
                )
                came = len(known & {*new} if new else known - before)
                self.tally.update({"fetched": came, "did not arrive": len({*new} - known)})


def days_or_studies(studies: list[str], since: str | None, until: str | None) -> list[date | str]:
    """Turn what a person typed into the days, or the Study Instance UIDs, to ask for."""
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


def choose_source(settings: Settings, name: str | None) -> Peer:
    """Return the PACS of that name, or the only one, provided that it may send to the daemon."""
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
