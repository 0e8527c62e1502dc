"""Stored results as records, and the bookmark from which an export carries on."""

import csv
import json
import mmap
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path

from fundus_db import history, queries, tables
from fundus_db.cameras import Provenance
from fundus_db.database import Database
from fundus_db.queries import Selection
from fundus_db.states import states_of
from fundus_db.studies import jobs_of_studies, study_key
from fundusd.analysis.protocol import missing_views
from fundusd.analysis.records import Record, flattened
from fundusd.analysis.result import Result
from fundusd.config import Settings
from fundusd.errors import UsageError
from fundusd.images.png import encode_mask
from fundusd.store.history import current_user
from fundusd.store.spool import Spool, sync


@dataclass
class Bookmark:
    """The last result that an export passed."""

    installation: str
    result: int = 0
    made_at: float = 0

    @classmethod
    def load(cls, path: Path | None, installation: str) -> "Bookmark":
        """Read a bookmark file. Without one, an export starts from the first result."""
        if path is None or not path.exists():
            return cls(installation)
        try:
            mark = cls(**json.loads(path.read_bytes()))
        except (ValueError, TypeError):
            raise UsageError(f"{path} is not a bookmark that `fundusd export` wrote.") from None
        if mark.installation != installation:
            raise UsageError(f"{path} is the bookmark of another installation's queue.")
        return mark

    def save(self, path: Path, output: Path | None) -> None:
        """Sync `output`, and only then move on: a run that dies repeats rows, and misses none."""
        draft = path.with_name(f"{path.name}.new")
        draft.write_text(json.dumps(asdict(self)))
        for file in filter(Path.is_file, (output or draft, draft)):
            sync(file)
        draft.replace(path)


def export_records(
    settings: Settings,
    spool: Spool,
    database: Database,
    selection: Selection,
    mark: Bookmark,
    masks: Path | None,
) -> Iterator[Record]:
    """Yield the selected results after `mark`, which moves along. Write their masks to `masks`."""
    results = queries.results_after(database, mark.result, mark.made_at, selection)
    for stored, missing in _with_missing_views(settings, database, _noted(database, results)):
        mark.result, mark.made_at, job = stored.id, stored.made_at, stored.job
        result, mask_file = Result.from_stored(stored.analysis), None
        if masks and (mask := result.mask(settings.analysis.mask_margin)) is not None:
            masks.mkdir(parents=True, exist_ok=True)
            mask_file = masks / f"{job.id}-{stored.token}.png"
            mask_file.write_bytes(encode_mask(mask))
        yield {
            "job": job.id,
            "replay": stored.replay,
            "received": job.received_at,
            "sender": job.sender,
            "patient_id": job.patient_id,
            "patient_name": job.patient_name,
            "study_instance_uid": job.study_instance_uid,
            "sop_instance_uid": job.sop_instance_uid,
            "held": "held" in states_of(job),
            "study_lacks": missing,
            **result.record(str(spool.root / job.file)),
            "mask": mask_file and str(mask_file),
            **{name: getattr(job, name) for name in Provenance._fields},
        }


def as_row(record: Record) -> Record:
    """Flatten a record. The camera's columns come last, so that none of the first release moves."""
    row = flattened(record)
    last = {name: row.pop(name) for name in Provenance._fields}
    return row | last


def columns_of(table: Path) -> list[str]:
    """The heading of a CSV file that is carried on. An earlier release wrote fewer columns."""
    with table.open(encoding="utf-8-sig", newline="") as file:
        return next(csv.reader(file))


def drop_unfinished_row(output: Path) -> bool:
    """Cut off the part of a row that a full disk or a kill left. Says whether any row remains."""
    if not (output.is_file() and output.stat().st_size):
        return False
    with output.open("r+b") as file:
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            whole = content.rfind(b"\n") + 1
        return bool(file.truncate(whole))


def _noted(database: Database, results: Iterator[tables.Result]) -> Iterator[tables.Result]:
    """Those that are to be exported, once each job's history says by whom."""
    # A corrected photograph was filed under the wrong patient, study or side.
    current = (result for result in results if not result.job.corrected_by)
    while page := list(islice(current, 1000)):
        ids = {result.job_id for result in page}
        history.note_jobs(database, ids, f"first exported by {current_user()}", once=True)
        yield from page


def _with_missing_views(
    settings: Settings, database: Database, results: Iterator[tables.Result]
) -> Iterator[tuple[tables.Result, list[str] | None]]:
    while page := list(islice(results, 200)):
        judged = [result.job for result in page] if settings.has_protocol else []
        studies = jobs_of_studies(database, judged)
        for result in page:
            yield result, missing_views(settings, studies.get(study_key(result.job), ()))
