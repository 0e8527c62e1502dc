"""The things that go wrong. Each takes the site, and leaves it as it found it."""

import os
import shutil
import signal
import socket
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from pydicom import uid
from tests.rig import camera
from tests.rig.daemon import Daemon
from tests.rig.offline import zero_a_block
from tests.rig.programs import until

from fundus_db import queries
from fundus_db.deliveries import NO_DESTINATION
from fundus_db.queries import Selection


@contextmanager
def _database_locked(site):
    with closing(sqlite3.connect(site.daemon.spool.database, timeout=60)) as lock:
        lock.execute("BEGIN IMMEDIATE")
        yield


def _wait_for(site, condition):
    """Not for long: the moment may not come if the cameras have nothing left to send."""
    deadline = time.monotonic() + 4
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.002)


def _restart(site):
    site.daemon.kill()
    site.daemon.start()


def kill_daemon_at_any_moment(site):
    time.sleep(site.random.random() / 2)
    _restart(site)


def kill_daemon_mid_receive(site):
    _wait_for(site, lambda: any(site.daemon.arriving()))
    _restart(site)


def kill_daemon_between_file_and_row(site):
    with _database_locked(site):
        time.sleep(0.2)
        site.daemon.kill()
    site.daemon.start()


def kill_daemon_mid_send(site):
    before = len(site.pacs.received)
    with _pacs_answers(site, lambda event: site.pacs.keep(event) or time.sleep(0.3) or 0):
        _wait_for(site, lambda: len(site.pacs.received) > before)
        site.daemon.kill()
    site.daemon.start()


def kill_worker(site):
    _wait_for(site, lambda: site.daemon.jobs("running"))
    time.sleep(site.random.random() / 20)
    with suppress(ProcessLookupError):
        os.kill(site.random.choice(until(site.daemon.workers)), signal.SIGKILL)


def kill_receiver(site):
    _wait_for(site, lambda: any(site.daemon.arriving()))
    os.kill(until(site.daemon.receiver), signal.SIGKILL)
    until(lambda: camera.echo(site.daemon.port))


def fill_disk(site):
    filler = site.disk / "filler"
    with filler.open("wb", buffering=0) as file:
        while free := shutil.disk_usage(site.disk).free:
            with suppress(OSError):
                os.posix_fallocate(file.fileno(), filler.stat().st_size, free)
    # The cameras may have nothing to send just now.
    (status,) = site.daemon.send(camera.photograph())
    site.answers["none" if status is None else f"{status:04X}"] += 1
    time.sleep(2)
    filler.unlink()


def lock_database(site):
    with _database_locked(site):
        time.sleep(site.random.choice(site.lock_seconds))


@contextmanager
def _pacs_answers(site, answer):
    site.pacs.answer = answer
    yield
    site.pacs.answer = site.pacs.keep


def _misbehave(site, answer):
    calls = []
    with _pacs_answers(site, lambda event: calls.append(1) or answer(event) or 0):
        _wait_for(site, lambda: calls)
        time.sleep(0.5)


def pacs_hangs(site):
    _misbehave(site, lambda event: time.sleep(4) or 0xA700)


def pacs_aborts(site):
    _misbehave(site, lambda event: event.assoc.abort())


def pacs_stores_and_drops_the_line(site):
    _misbehave(site, lambda event: site.pacs.keep(event) or event.assoc.abort())


def pacs_chokes_on_one_object(site):
    victim = {}

    def answer(event):
        this = event.request.AffectedSOPInstanceUID
        return (
            event.assoc.abort() if victim.setdefault("uid", this) == this else site.pacs.keep(event)
        )

    _misbehave(site, answer)


def pacs_goes_down(site):
    site.pacs.stop()
    _wait_for(site, lambda: "is down" in site.daemon.get("/health"))
    time.sleep(0.5)
    site.pacs.start()


def pacs_refuses_one_class(site):
    for refused in ([site.random.choice([uid.SegmentationStorage, uid.EnhancedSRStorage])], []):
        site.pacs.stop()
        site.pacs.refuses = refused
        site.pacs.start()
        time.sleep(1.5 * len(refused))


def connections_stay_silent(site):
    with ExitStack() as lines:
        for _ in range(80):
            lines.enter_context(socket.create_connection(("127.0.0.1", site.daemon.port)))
        time.sleep(0.5)


def prune(site):
    site.daemon.command("queue", "prune", "--since", "2001-01-31")


def damage_a_file(site):
    """A check must find it, and the camera's resend must mend it."""
    recent = queries.find(site.daemon.database, Selection(senders=("CAMERA1", "CAMERA2")), 50)
    plain = (
        job
        for job in recent
        if site.kinds[int(job.study_instance_uid[6:].split(".")[0])] == "plain"
    )
    if job := next(plain, None):
        path = site.daemon.spool.root / job.file
        again = camera.save(path.read_bytes(), site.folder / "again.dcm")
        site.random.choice([zero_a_block, Path.unlink, lambda path: os.truncate(path, 999)])(path)
        assert f"FAIL  job {job.id}: " in site.daemon.command("check", "--deep", status=1).stdout
        site.send(again, job.sender)


def back_up_twice_at_once(site):
    def back_up(_):
        return site.daemon.command("backup", site.folder / "backup", "--drop-pruned", status=None)

    with ThreadPoolExecutor(2) as pool:
        first, second = sorted(pool.map(back_up, range(2)), key=lambda done: done.returncode)
    assert first.returncode == 0, first.stderr
    assert second.returncode == 0 or "Another backup" in second.stderr, second.stderr


def lose_the_database_and_restore(site):
    """The cameras go on after the backup, and some of its photographs are lost with it."""
    daemon = site.daemon
    daemon.command("backup", site.folder / "backup", "--drop-pruned")
    saved = next(queries.find(daemon.database, Selection(senders=("CAMERA1",)), 1), None)
    site.allowed += 5
    time.sleep(1 + site.random.random())
    daemon.kill()
    vars(daemon).pop("database").close()
    os.truncate(daemon.spool.database, 0)
    if saved and (site.folder / "backup" / saved.file).exists():
        daemon.spool.delete([saved.file])
    assert "fundusd restore" in daemon.command("serve", status=2).stderr
    daemon.command("restore", site.folder / "backup")
    daemon.start()


def rename_the_destination_and_back(site):
    """What waits under the other name is held, and a person retries it."""
    daemon = site.daemon
    for name in ("renamed", "pacs"):
        with _pacs_answers(site, lambda event: 0xA700):
            site.allowed += 3
            _wait_for(site, lambda: daemon.jobs("pending"))
            daemon.stop()
        site.configure(name)
        daemon.start()
        held = daemon.jobs("held")
        strays = [j.id for j in held if any(d.reason == NO_DESTINATION for d in j.deliveries)]
        if strays:
            daemon.command("queue", "retry", *strays, "--state", "held")


def start_a_second_daemon(site):
    second = Daemon(site.folder / "second", storage={"directory": str(site.daemon.spool.root)})
    assert "Another fundusd" in second.command("serve", status=2).stderr


def move_the_clock(site):
    draft = site.clock.with_suffix(".new")
    draft.write_text(f"{site.random.choice([-86400, -3600, 3600, 400 * 86400]):+d}")
    draft.replace(site.clock)


KILLS = [
    kill_daemon_between_file_and_row,
    kill_daemon_mid_send,
    kill_daemon_mid_receive,
    kill_worker,
    kill_daemon_at_any_moment,
    *[kill_worker] * 3,
]
RESTARTS = [kill_receiver, lose_the_database_and_restore, rename_the_destination_and_back]
"""Faults other than the kills that end a process."""
OTHERS = [
    *RESTARTS,
    *(damage_a_file, back_up_twice_at_once),
    *(
        fill_disk,
        lock_database,
        connections_stay_silent,
        prune,
        start_a_second_daemon,
        move_the_clock,
    ),
    *(pacs_hangs, pacs_aborts, pacs_stores_and_drops_the_line, pacs_chokes_on_one_object),
    *(pacs_goes_down, pacs_refuses_one_class),
]
