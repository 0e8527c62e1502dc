"""`fundusd export`."""

import json
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from fundusd.analysis.records import Record, flattened
from fundusd.cli import options as o
from fundusd.cli.show import counted, moment, say, write_csv, write_jsonl
from fundusd.errors import UsageError
from fundusd.store.selection import select

if TYPE_CHECKING:
    from fundus_db.database import Database
    from fundus_db.tables import Result
    from fundusd.config import Settings


class Format(StrEnum):
    CSV = "csv"
    JSONL = "jsonl"


@dataclass
class _Bookmark:
    """The last result that an export passed."""

    installation: str
    result: int = 0
    made_at: float = 0


def export(
    study: o.Studies = None,
    sender: o.Senders = None,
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
    from fundus_db import queries
    from fundusd.analysis.result import Result
    from fundusd.batch.outputs import encode_mask
    from fundusd.store.spool import sync

    if resume and (state or until):
        raise UsageError("--resume takes no --state or --until: it would miss what they pass over.")
    selection = select(None, study, sender, state, since, until)
    settings, spool, database = o.open_queue(config)
    mark, count = _read_bookmark(resume, database.installation), 0
    carries_on = bool(mark.result and output and output.exists() and output.stat().st_size)

    def records() -> Iterator[Record]:
        nonlocal count
        for stored, missing in _with_missing(
            settings, database, queries.results_after(database, mark.result, mark.made_at)
        ):
            mark.result, mark.made_at, job = stored.id, stored.made_at, stored.job
            # A corrected photograph was filed under the wrong patient, study or side.
            if job.corrected_by or not queries.includes(selection, job):
                continue
            result, mask_file = Result.from_stored(stored.analysis), None
            if masks and (mask := result.mask(settings.analysis.mask_margin)) is not None:
                masks.mkdir(parents=True, exist_ok=True)
                mask_file = masks / f"{job.id}-{stored.token}.png"
                mask_file.write_bytes(encode_mask(mask))
            count += 1
            yield {
                "job": job.id,
                "replay": stored.replay,
                "received": moment(job.received_at),
                "sender": job.sender,
                "patient_id": job.patient_id,
                "patient_name": job.patient_name,
                "study_instance_uid": job.study_instance_uid,
                "sop_instance_uid": job.sop_instance_uid,
                "held": "held" in queries.states_of(job),
                "study_lacks": missing
                if form is Format.JSONL or missing is None
                else ", ".join(missing) or "nothing",
                **result.record(str(spool.root / job.file)),
                "mask": mask_file and str(mask_file),
            }

    file = output and output.open("a" if carries_on else "w", encoding="utf-8", newline="")
    with file or nullcontext(sys.stdout) as stream:
        if form is Format.CSV:
            write_csv(map(flattened, records()), stream, heading=not carries_on)
        else:
            write_jsonl(records(), stream)
        stream.flush()
    if resume:
        # The bookmark moves last, so a run that dies repeats rows and never misses one.
        draft = resume.with_name(f"{resume.name}.new")
        draft.write_text(json.dumps(asdict(mark)))
        for path in filter(Path.is_file, (output or draft, draft)):
            sync(path)
        draft.replace(resume)
    say(f"{counted(count, 'result')} exported.")


def _with_missing(
    settings: "Settings", database: "Database", results: Iterator["Result"]
) -> Iterator[tuple["Result", list[str] | None]]:
    from fundus_db.studies import jobs_of_studies, study_key
    from fundusd.analysis.protocol import missing_views

    while page := list(islice(results, 200)):
        judged = [result.job for result in page if settings.protocol_of(result.job.sender)]
        studies = jobs_of_studies(database, judged)
        for result in page:
            yield result, missing_views(settings, studies.get(study_key(result.job), ()))


def _read_bookmark(path: Path | None, installation: str) -> _Bookmark:
    if path is None or not path.exists():
        return _Bookmark(installation)
    try:
        mark = _Bookmark(**json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise UsageError(f"{path} is not a bookmark that `fundusd export` wrote.") from None
    if mark.installation != installation:
        raise UsageError(f"{path} is the bookmark of another installation's queue.")
    return mark
