"""The sync and the recovery step, each with proof that its test notices when it is taken out."""

import re
import sqlite3
from contextlib import closing
from threading import Thread

import pytest
from tests.fundus_db.test_queue import move_clock
from tests.rig import camera
from tests.rig.daemon import SABOTEUR
from tests.rig.programs import need, until

from fundus_db.database import LEASE_SECONDS
from fundusd.store.spool import Spool

STEPS = {
    "file synced": r"fsync\(\d+<[^>]*/incoming/",
    "file renamed": r"rename\w*\(.*/incoming/.*/photographs/",
    "directory synced": r"fsync\(\d+<[^>]*/photographs/\d+>",
    "database synced": r"f(data)?sync\(\d+<[^>]*-wal>",
    "answer sent": r'sendto\(\d+<socket[^>]*>, "\\4\\0',
}


@pytest.mark.parametrize(
    ("sabotage", "missing"), [("", []), ("no sync", ["file synced", "directory synced"])]
)
def test_file_directory_and_database_are_synced_before_the_answer_leaves(
    serve, tmp_path, sabotage, missing
):
    trace, calls = tmp_path / "trace", "trace=fsync,fdatasync,rename,renameat,renameat2,sendto"
    strace = [need("strace"), "-D", "-f", "--seccomp-bpf", "-y", "-e", calls, "-o", trace]
    daemon = serve(wrapper=strace, environment=SABOTEUR | {"SABOTAGE": sabotage})
    start = len(trace.read_text())
    assert daemon.send(camera.photograph()) == [0]
    until(lambda: re.search(STEPS["answer sent"], trace.read_text()[start:]))
    lines = trace.read_text()[start:].splitlines()
    seen = [step for line in lines for step, pattern in STEPS.items() if re.search(pattern, line)]
    assert list(dict.fromkeys(seen[: seen.index("answer sent") + 1])) == [
        step for step in STEPS if step not in missing
    ]


@pytest.mark.parametrize(("sabotage", "state"), [("", "done"), ("no recovery", "running")])
def test_a_photograph_being_analysed_at_a_kill_is_reported_after_the_restart(
    pacs, serve, sabotage, state
):
    daemon = serve(destinations=[pacs.destination()], environment=SABOTEUR)
    daemon.send(camera.compressed(camera.poisoned("HANG")))
    until(lambda: daemon.jobs("running"))
    daemon.kill()
    daemon.environment = SABOTEUR | {"SABOTAGE": sabotage, "POISON": "off"}
    move_clock(daemon.database, LEASE_SECONDS)
    daemon.start().send(camera.photograph())
    until(lambda: {d.state for d in daemon.jobs()[1].deliveries} == {"sent"})
    first = daemon.jobs()[0]
    assert (first.state, first.crashes) == (state, 0)


def test_a_file_whose_row_was_never_written_is_adopted_for_its_own_sender(pacs, serve):
    daemon = serve(destinations=[pacs.destination(senders=["NORTH"])])
    with closing(sqlite3.connect(daemon.spool.database)) as lock:
        lock.execute("BEGIN IMMEDIATE")
        (
            sending := Thread(target=lambda: daemon.send(camera.photograph(), ae_title="NORTH"))
        ).start()
        until(lambda: any(daemon.spool.photographs.glob("*/*")))
        daemon.kill()
    sending.join()
    assert daemon.jobs() == []
    (job,) = daemon.start().settled()
    assert (job.sender, job.state, len(pacs.received)) == ("NORTH", "done", 4)


def test_a_stray_file_among_the_arrivals_does_not_stop_a_start(tmp_path):
    spool = Spool(tmp_path)
    with spool.locked():
        (stray := spool.incoming.parent / ".DS_Store").touch()
        with spool.receiving():
            assert spool.incoming.is_dir() and stray.exists()
