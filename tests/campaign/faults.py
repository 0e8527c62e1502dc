"""The things that go wrong. Each takes the site, and leaves it as it found it."""

import os
import shutil
import signal
import socket
import sqlite3
import time
from contextlib import ExitStack, closing, contextmanager, suppress

from pydicom import uid
from tests.rig import camera
from tests.rig.daemon import Daemon
from tests.rig.programs import until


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
    site.daemon.command("queue", "prune", "--sender", "CAMERA0")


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
OTHERS = [
    *(
        kill_receiver,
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
