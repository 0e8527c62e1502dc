"""`fundusd replay`."""

from collections import Counter
from typing import Annotated

import typer
from typer import Option

from fundusd.analysis.records import printable
from fundusd.cli import options as o
from fundusd.cli.show import counted, progress, say
from fundusd.errors import UnreadableError, UsageError
from fundusd.store.history import record_command
from fundusd.store.selection import select


def replay(
    ids: o.JobIds = None,
    patient: o.Patients = None,
    study: o.Studies = None,
    sender: o.Senders = None,
    camera: o.Cameras = None,
    state: o.States = None,
    since: o.Since = None,
    until: o.Until = None,
    method: Annotated[o.Method | None, Option(help="In place of the one in the settings.")] = None,
    model: o.Model = None,
    resend: Annotated[bool, Option("--resend", help="Only send the latest results again.")] = False,
    no_send: Annotated[bool, Option("--no-send", help="Keep the new results here.")] = False,
    no_wait: Annotated[
        bool, Option("--no-wait", help="Queue the work for the daemon, and return.")
    ] = False,
    dry_run: o.DryRun = False,
    config: o.Config = None,
) -> None:
    """Analyse stored photographs again, or send their results again. Live work goes first."""
    from fundus_db import queries
    from fundus_db.states import states_of
    from fundusd.admin.replay import Replay, follow
    from fundusd.analysis.detectors import detector_for
    from fundusd.logs import configure_logs

    selection = select(ids, study, sender, state, since, until, patient, camera, required=True)
    if resend and (method or model or no_send):
        raise UsageError(
            "--resend analyses nothing, so it takes no --method, --model or --no-send."
        )
    settings, spool, database = o.open_queue(config)
    if model:
        model = model.resolve()
        detector_for(method or settings.analysis.method, model)

    request = Replay(resend, method, model, not no_send, dry_run)
    if not dry_run:
        options = method and f"--method {method}", model and f"--model {model}"
        flags = "--resend" * resend, "--no-send" * no_send
        record_command(database, "replay", *options, *flags, selection=selection)
    queued, left_out, failed = [], 0, False
    verb = "send again" if resend else "analyse again"
    for job in queries.find(database, selection):
        try:
            taken = request.queue(settings, spool, database, job)
        except (OSError, UnreadableError) as error:
            say(f"Job {job.id} cannot be read from the spool: {error}")
            failed = True
            continue
        left_out += not taken
        queued += [job.id] * taken
        if taken and dry_run:
            print(
                printable(
                    f"would {verb}: job {job.id}, study {job.study_instance_uid}, from {job.sender}"
                )
            )
    say(f"{counted(len(queued), 'job')} {'would be ' if dry_run else ''}queued to {verb}.")
    if left_out:
        say(f"Left out {left_out:,}: queued already, a copy, corrected, or nothing to send.")
    if queued and not (dry_run or no_wait):
        configure_logs()
        tally = Counter[str]()
        with progress("Replaying", lambda: len(queued)) as advance:
            for job in follow(settings, spool, database, queued):
                tally.update(states_of(job) - {"sent", "committed", "uncommitted", "cancelled"})
                advance(1)
        say(
            "Jobs by state: "
            + ", ".join(f"{count:,} {name}" for name, count in tally.items())
            + "."
        )
        if tally["pending"]:
            say("What is pending is sent by the daemon once its destination answers.")
        failed |= bool(tally["failed"])
    raise typer.Exit(int(failed))
