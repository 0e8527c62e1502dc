"""`fundusd queue`: see jobs, and put right what went wrong."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from fundusd.analysis.picture import draw_stored
from fundusd.analysis.records import Record, flattened, printable
from fundusd.cli import options as o
from fundusd.cli.show import counted, moment, say, write_jsonl, write_table
from fundusd.errors import UnreadableError, UsageError
from fundusd.store.selection import job_number, select

if TYPE_CHECKING:
    from fundus_db.tables import Job

app = typer.Typer(
    no_args_is_help=True, help="See and mend jobs and their deliveries.", rich_markup_mode=None
)
_SCREENFUL = 50


@app.command("list")
def list_jobs(
    ids: o.JobIds = None,
    study: o.Studies = None,
    sender: o.Senders = None,
    state: o.States = None,
    since: o.Since = None,
    until: o.Until = None,
    limit: Annotated[
        int | None, Option(min=1, help=f"By default {_SCREENFUL} in a table, else all.")
    ] = None,
    form: o.ListingOption = o.Listing.TABLE,
    config: o.Config = None,
) -> None:
    """List jobs, the newest first."""
    from fundus_db.queries import find

    selection = select(ids, study, sender, state, since, until)
    _, _, database = o.open_queue(config)
    if form is o.Listing.JSONL:
        write_jsonl(map(job_record, find(database, selection, limit)))
        return
    limit = limit or _SCREENFUL
    found = list(find(database, selection, limit + 1))
    write_table(
        ("job", "received", "sender", "patient", "state", "deliveries", "reason"),
        map(_row, found[:limit]),
    )
    if len(found) > limit:
        say(f"These are the newest {limit}. Use --limit for more.")


@app.command()
def show(
    job: Annotated[str, Argument(help="A job's number, or its SOP Instance UID.")],
    picture: Annotated[
        Path | None, Option(dir_okay=False, help="Draw its result into this JPEG file.")
    ] = None,
    form: o.ListingOption = o.Listing.TABLE,
    config: o.Config = None,
) -> None:
    """Show one job with its results, deliveries and whole history."""
    from fundus_db.queries import whole_job
    from fundusd.analysis.result import Result

    _, spool, database = o.open_queue(config)
    found = whole_job(database, job_number(job) or job)
    if found is None or found.pruned:
        raise UsageError(f"Job {job} has been pruned." if found else f"There is no job {job}.")
    path = spool.root / found.file
    results = [Result.from_stored(result.analysis) for result in found.results]
    record = job_record(found) | {
        "file": str(path),
        "results": [result.record(str(path)) for result in results],
        "history": [{"at": moment(event.at), "event": event.text} for event in found.events],
    }
    if form is o.Listing.JSONL:
        write_jsonl([record])
    else:
        _print_job(record)
    if picture:
        try:
            picture.write_bytes(
                draw_stored((path, found.results[-1].analysis if results else None))
            )
        except UnreadableError as error:
            raise UsageError(f"Job {job} has no picture: {error}.") from None
    elif results:
        say("Add --picture FILE.jpg to see it.")


@app.command()
def retry(
    ids: o.JobIds = None,
    study: o.Studies = None,
    sender: o.Senders = None,
    state: o.States = None,
    since: o.Since = None,
    until: o.Until = None,
    dry_run: o.DryRun = False,
    form: o.ListingOption = o.Listing.TABLE,
    config: o.Config = None,
) -> None:
    """Run failed jobs again, and send what was refused or is waiting.

    With no selection it takes all of these. What is held is released only for jobs that are
    named by number, or with --state held.
    """
    from fundus_db import actions
    from fundus_db.queries import find, states_of

    selection = select(ids, study, sender, state, since, until)
    wanted = set(selection.states) & actions.RETRIED or actions.RETRIED - (
        set() if ids else {"held"}
    )
    _, _, database = o.open_queue(config)
    found = find(database, replace(selection, states=selection.states or tuple(wanted)))
    chosen = (job for job in found if states_of(job) & wanted)
    _act(chosen, lambda job: actions.retry(database, job.id, wanted), "retried", dry_run, form)
    if "held" not in wanted and any(find(database, replace(selection, states=("held",)), 1)):
        say("Some deliveries are held. Look at them, then name their jobs or add --state held.")


@app.command()
def dismiss(
    ids: o.JobIds = None,
    study: o.Studies = None,
    sender: o.Senders = None,
    state: o.States = None,
    since: o.Since = None,
    until: o.Until = None,
    dry_run: o.DryRun = False,
    form: o.ListingOption = o.Listing.TABLE,
    config: o.Config = None,
) -> None:
    """Mark jobs as seen to: cancel what is held or refused, and clear their alerts."""
    from fundus_db import actions
    from fundus_db.queries import find

    selection = select(ids, study, sender, state, since, until, required=True)
    _, _, database = o.open_queue(config)
    chosen = filter(actions.needs_a_person, find(database, selection))
    _act(chosen, lambda job: actions.dismiss(database, job.id), "dismissed", dry_run, form)


@app.command()
def prune(
    ids: o.JobIds = None,
    study: o.Studies = None,
    sender: o.Senders = None,
    state: o.States = None,
    since: o.Since = None,
    until: o.Until = None,
    dry_run: o.DryRun = False,
    form: o.ListingOption = o.Listing.TABLE,
    config: o.Config = None,
) -> None:
    """Delete jobs whose deliveries were all accepted, with their photographs.

    Any other job goes only if every state that stands in its way is named with --state.
    """
    from fundus_db.actions import obstacles_to_pruning
    from fundus_db.queries import find
    from fundusd.store import retention

    selection = select(ids, study, sender, state, since, until, required=True)
    _, spool, database = o.open_queue(config)
    kept = Counter[str]()

    def may_go(job: "Job") -> bool:
        kept.update(obstacles := obstacles_to_pruning(job, selection.states))
        return not obstacles

    chosen = filter(may_go, find(database, selection))
    _act(
        chosen,
        lambda job: retention.prune(database, spool, job, selection.states),
        "pruned",
        dry_run,
        form,
    )
    say(*(f"Kept {counted(count, 'job')} in state {name}." for name, count in kept.items()))


def _act(
    chosen: Iterable["Job"],
    action: Callable[["Job"], bool],
    done: str,
    dry_run: bool,
    form: o.Listing,
) -> None:
    count = 0
    for job in chosen:
        if dry_run or action(job):
            count += 1
            if form is o.Listing.JSONL:
                write_jsonl([job_record(job)])
    say(f"{counted(count, 'job')} {'would be ' if dry_run else ''}{done}.")


def job_record(job: "Job") -> Record:
    delivery_keys = (
        "destination",
        "kind",
        "state",
        "reason",
        "attempts",
        "withdraw",
        "sop_instance_uid",
    )
    return {
        "job": job.id,
        "state": job.state,
        "reason": job.reason,
        "status": job.verdict,
        "concern": job.concern,
        "received": moment(job.received_at),
        "sender": job.sender,
        "patient_id": job.patient_id,
        "patient_name": job.patient_name,
        "study_instance_uid": job.study_instance_uid,
        "sop_instance_uid": job.sop_instance_uid,
        "unrouted": job.unrouted,
        "corrected_by": job.corrected_by,
        "deliveries": [{key: getattr(d, key) for key in delivery_keys} for d in job.deliveries],
    }


def _row(job: "Job") -> list[Any]:
    states = Counter("to withdraw" if d.withdraw else d.state for d in job.deliveries)
    deliveries = [f"{count} {state}" for state, count in states.items()]
    deliveries += ["no destination"] * job.unrouted
    reasons = dict.fromkeys(filter(None, (job.reason, *(d.reason for d in job.deliveries))))
    state = "done, ungradable" if job.state == "done" and job.verdict == "ungradable" else job.state
    received = moment(job.received_at)[:16].replace("T", " ")
    return [
        job.id,
        received,
        job.sender,
        job.patient_id,
        state,
        ", ".join(deliveries),
        "; ".join(reasons),
    ]


def _print_job(record: Record) -> None:
    facts = {key: value for key, value in record.items() if not isinstance(value, list)}
    if record["results"]:
        facts |= {
            key: value for key, value in flattened(record["results"][-1]).items() if key != "source"
        }
    for key, value in facts.items():
        if value is not None and value is not False:
            print(f"{key.replace('_', ' '):26}{printable(value)}")
    for rows in filter(None, (record["deliveries"], record["history"])):
        print()
        write_table(list(rows[0]), (list(row.values()) for row in rows))
