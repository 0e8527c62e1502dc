"""`fundusd queue`: see jobs, and put right what went wrong."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from fundusd.analysis.picture import draw_stored
from fundusd.analysis.records import Record, flattened, printable
from fundusd.cli import options as o
from fundusd.cli.show import counted, moment, say, write_jsonl, write_table
from fundusd.errors import UnreadableError, UsageError
from fundusd.store.history import current_user, record_command
from fundusd.store.selection import job_number, select

if TYPE_CHECKING:
    from fundus_db.database import Database
    from fundus_db.queries import Selection
    from fundus_db.tables import Job

app = typer.Typer(
    no_args_is_help=True, help="See and mend jobs and their deliveries.", rich_markup_mode=None
)
_SCREENFUL = 50


@app.command("list")
def list_jobs(
    ids: o.JobIds = None,
    patient: o.Patients = None,
    study: o.Studies = None,
    sender: o.Senders = None,
    camera: o.Cameras = None,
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

    selection = select(ids, study, sender, state, since, until, patient, camera)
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
    from fundus_db.history import note_jobs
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
        record_command(database, "queue show", found.id, "--picture")
        note_jobs(database, [found.id], f"its picture was exported by {current_user()}", once=True)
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
    patient: o.Patients = None,
    study: o.Studies = None,
    sender: o.Senders = None,
    camera: o.Cameras = None,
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
    from fundus_db.queries import find
    from fundus_db.states import states_of
    from fundusd.store.routing import routes_today

    selection = select(ids, study, sender, state, since, until, patient, camera)
    wanted = set(selection.states) & actions.RETRIED or actions.RETRIED - (
        set() if ids else {"held"}
    )
    settings, spool, database = o.open_queue(config)
    found = find(database, replace(selection, states=selection.states or tuple(wanted)))
    chosen = (job for job in found if states_of(job) & wanted)
    unrouted = set[int]()

    def retry_one(job: "Job") -> bool:
        routes = routes_today(settings, spool, job)
        if actions.without_route(job, routes, wanted):
            unrouted.add(job.id)
        return actions.retry(database, job.id, routes, wanted)

    _Action(database, "retry", selection, dry_run, form).apply(chosen, retry_one, "retried")
    if unrouted:
        say(
            f"Some objects of {counted(len(unrouted), 'job')} stay where they are, since the "
            "settings now send them nowhere that lacks them. Mend the settings, or dismiss them."
        )
    if "held" not in wanted and any(find(database, replace(selection, states=("held",)), 1)):
        say("Some deliveries are held. Look at them, then name their jobs or add --state held.")
    raise typer.Exit(int(bool(unrouted)))


@app.command()
def dismiss(
    ids: o.JobIds = None,
    patient: o.Patients = None,
    study: o.Studies = None,
    sender: o.Senders = None,
    camera: o.Cameras = None,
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

    selection = select(ids, study, sender, state, since, until, patient, camera, required=True)
    _, _, database = o.open_queue(config)
    chosen = filter(actions.needs_a_person, find(database, selection))
    action = _Action(database, "dismiss", selection, dry_run, form)
    action.apply(chosen, lambda job: actions.dismiss(database, job.id), "dismissed")


@app.command()
def confirm(
    ids: o.JobIds = None,
    patient: o.Patients = None,
    study: o.Studies = None,
    sender: o.Senders = None,
    camera: o.Cameras = None,
    state: o.States = None,
    since: o.Since = None,
    until: o.Until = None,
    dry_run: o.DryRun = False,
    form: o.ListingOption = o.Listing.TABLE,
    config: o.Config = None,
) -> None:
    """Confirm that jobs correct those that have their pixels under another UID.

    The earlier jobs' objects are then listed for withdrawal.
    """
    from fundus_db import actions
    from fundus_db.queries import find

    selection = select(ids, study, sender, state, since, until, patient, camera, required=True)
    _, _, database = o.open_queue(config)
    chosen = (job for job in find(database, selection) if job.same_pixels_as)
    action = _Action(database, "confirm", selection, dry_run, form)
    if action.apply(chosen, lambda job: actions.confirm(database, job.id), "confirmed"):
        say("See what to delete from the destinations: fundusd queue list --state withdraw")


@app.command()
def prune(
    ids: o.JobIds = None,
    patient: o.Patients = None,
    study: o.Studies = None,
    sender: o.Senders = None,
    camera: o.Cameras = None,
    state: o.States = None,
    since: o.Since = None,
    until: o.Until = None,
    discard_originals: Annotated[
        bool,
        Option("--discard-originals", help="Also delete photographs that no archive may have."),
    ] = False,
    dry_run: o.DryRun = False,
    form: o.ListingOption = o.Listing.TABLE,
    config: o.Config = None,
) -> None:
    """Delete jobs whose deliveries were all accepted, and whose photographs an archive has.

    Any other job goes only if every state that stands in its way is named with --state. With
    --patient and --discard-originals, all of that patient's jobs go.
    """
    from fundus_db.pruning import ONLY_COPY
    from fundusd.store.retention import Prune

    selection = select(ids, study, sender, state, since, until, patient, camera, required=True)
    settings, spool, database = o.open_queue(config, makes_room=not dry_run)
    run = Prune(settings, spool, database, selection, discard_originals=discard_originals)
    words = "prune", "--discard-originals" * discard_originals
    action = _Action(database, " ".join(filter(None, words)), selection, dry_run, form)
    action.apply(run.chosen(), lambda job: run.prune(job, current_user()), "pruned", notes=False)
    for obstacle, count in run.kept.items():
        why = f"in state {obstacle}."
        if obstacle == ONLY_COPY:
            why = "that no archive is known to have. Only --discard-originals deletes them."
        say(f"Kept {counted(count, 'job')} {why}")
    if not dry_run:
        say(*run.finish())
    raise typer.Exit(int(bool(selection.patients and run.is_incomplete)))


@dataclass(frozen=True)
class _Action:
    database: "Database"
    name: str
    selection: "Selection"
    dry_run: bool
    form: o.Listing

    def apply(
        self, chosen: Iterable["Job"], act: Callable[["Job"], bool], done: str, notes: bool = True
    ) -> int:
        """Act on each job, in the user's name, and say how many that changed."""
        from fundus_db.history import note_jobs

        count = 0
        if not self.dry_run:
            record_command(self.database, "queue", self.name, selection=self.selection)
        for job in chosen:
            if self.dry_run or act(job):
                count += 1
                if notes and not self.dry_run:
                    note = f"{self.name} was asked for by {current_user()}"
                    note_jobs(self.database, [job.id], note)
                if self.form is o.Listing.JSONL:
                    write_jsonl([job_record(job)])
        say(f"{counted(count, 'job')} {'would be ' if self.dry_run else ''}{done}.")
        return count


def job_record(job: "Job") -> Record:
    """A job and its deliveries as plain data."""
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
        "camera": job.camera,
        "patient_id": job.patient_id,
        "patient_name": job.patient_name,
        "study_instance_uid": job.study_instance_uid,
        "sop_instance_uid": job.sop_instance_uid,
        "unrouted": job.unrouted,
        "damaged": job.damage is not None,
        "corrected_by": job.corrected_by,
        "same_pixels_as": job.same_pixels_as,
        "deliveries": [{key: getattr(d, key) for key in delivery_keys} for d in job.deliveries],
    }


def _row(job: "Job") -> list[Any]:
    states = Counter("to withdraw" if d.withdraw else d.state for d in job.deliveries)
    deliveries = [f"{count} {state}" for state, count in states.items()]
    deliveries += ["no destination"] * job.unrouted
    twin = job.same_pixels_as and f"the same pixels as job {job.same_pixels_as}"
    causes = twin, job.damage and "damaged", job.reason, *(d.reason for d in job.deliveries)
    reasons = dict.fromkeys(str(cause) for cause in causes if cause)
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
