"""The daemon: receiving, the whole loop, one photograph's delay, and replay."""

import os
import subprocess
import threading
import time
from contextlib import contextmanager
from statistics import median

from benchmarks import peer
from benchmarks.calls import BASELINE
from benchmarks.timing import fact, race, row, sized
from pydicom import dcmread, uid
from pynetdicom import evt
from sqlalchemy import insert
from tests.rig import camera
from tests.rig.browser import logged_in
from tests.rig.daemon import Daemon
from tests.rig.pacs import Orthanc, Pacs
from tests.rig.ports import free_ports
from tests.rig.programs import need, process_stat, until

from fundus_db import queries
from fundus_db.tables import REPLAY, Job
from fundusd.processes.wakeup import POLL_SECONDS

CORES = len(os.sched_getaffinity(0))
NO_DELAY = {"TCP_NODELAY": "1"}


@contextmanager
def started(server):
    try:
        yield server.start()
    finally:
        server.stop()


def node(samples, workers=CORES, method="network", **settings):
    return started(
        Daemon(samples.folder(), analysis={"workers": workers, "method": method}, **settings)
    )


@contextmanager
def sink():
    """DCMTK's receiver as the PACS, which takes the least of the cores."""
    (port,) = free_ports(1)
    command = [need("storescp"), "--ignore", "+xa", "-pdu", "131072", str(port)]
    with subprocess.Popen(command, env=NO_DELAY) as process:
        try:
            yield [{"name": "pacs", "ae_title": "PACS", "host": "127.0.0.1", "port": port}]
        finally:
            process.kill()


def store(port, files):
    command = [need("storescu"), "-R", "-xy", "127.0.0.1", str(port), *files]
    start = time.perf_counter()
    subprocess.run(command, check=True, env=NO_DELAY)
    return time.perf_counter() - start


def drained(daemon):
    database = daemon.database
    until(
        lambda: (
            not (
                any(queries.count_jobs(database, state, most=1) for state in ("queued", "running"))
                or queries.count_pending(database, "pacs", 1)
            )
        ),
        600,
    )


def timed_until_drained(daemon, files):
    os.sync()
    start = time.perf_counter()
    store(daemon.port, files)
    drained(daemon)
    return time.perf_counter() - start


def receiving(samples):
    tuned = Orthanc(samples.folder(), MaximumPduLength=131072, SyncStorageArea=True)
    with node(samples) as daemon, started(tuned) as orthanc:
        for count, megapixels, rounds in ((sized(300, 30), 0.7 / 3, 25), (sized(12, 2), 12, 9)):

            def send(port, count=count, megapixels=megapixels):
                files = samples.dicoms(count, megapixels, "uncompressed")
                os.sync()
                seconds = store(port, files)
                drained(daemon)
                # Emptied and not deleted: ext4 can be slow to make files after others have gone.
                for file in files:
                    os.truncate(file, 0)
                return seconds

            ours, theirs = race(rounds, lambda _: send(daemon.port), lambda _: send(orthanc.port))
            row(
                f"Receiving {3 * megapixels:.2g} MB while analysing",
                ours,
                "tuned Orthanc",
                theirs,
                count,
            )


def whole_daemon(samples):
    _race_daemon(samples, "network", sized(200, 10), 3)


def replay_and_rest(samples):
    """Replay, export, and what the daemon costs at rest."""
    with sink() as destinations, peer.every_core() as pool:
        jpegs = [samples.jpeg(number) for number in range(sized(200, 10))]
        ((theirs,),) = race(1, lambda _: pool.map(peer.detect, jpegs))
        with node(samples, destinations=destinations) as daemon:
            timed_until_drained(daemon, samples.dicoms(sized(800, 10)))
            _replay_and_export(daemon, theirs / len(jpegs))
            _rest(daemon)


def classical_daemon(samples):
    _race_daemon(samples, "regression", sized(12, 1), 1)
    _race_daemon(samples, "shape", sized(8, 1), 1)


def _race_daemon(samples, method, count, rounds):
    jpegs = [samples.jpeg(number) for number in range(count)]
    with (
        sink() as destinations,
        peer.every_core() as pool,
        node(samples, method=method, destinations=destinations) as daemon,
    ):
        ours, theirs = race(
            rounds,
            lambda _: timed_until_drained(daemon, samples.dicoms(count)),
            lambda _: pool.map(peer.detect, jpegs),
        )
    row(f"The whole daemon, `{method}`, each", ours, BASELINE, theirs, count)


def _replay_and_export(daemon, baseline):
    count = len(daemon.jobs())
    for title, command in (
        ("`replay`, each", ["replay", "--state", "done"]),
        ("`export`, each result", ["export"]),
        ("`export --masks`, each result", ["export", "--masks", daemon.folder / "masks"]),
    ):
        (ours,) = race(1, lambda _, command=command: daemon.command(*command), warm_up=False)
        results = count if command[0] == "replay" else 2 * count
        row(title, ours, BASELINE, [baseline * results], results)


def _rest(daemon):
    def ticks():
        return sum(int(stat[11]) + int(stat[12]) for stat in map(process_stat, pids))

    pids = daemon.process.pid, *daemon.children()
    time.sleep(5)
    before, seconds = ticks(), sized(20, 1)
    time.sleep(seconds)
    share = (ticks() - before) / os.sysconf("SC_CLK_TCK") / seconds
    fact("Idle, with its receiver and workers", f"{100 * share:.2f} % of a core")
    own, receiver, *workers = daemon.peak_megabytes()
    fact(
        "Peak memory of the daemon, the receiver and a worker",
        f"{own}, {receiver} and {max(workers)} MB",
    )


def verdict_on_screen(samples):
    def one(number):
        dataset = dcmread(files[number])
        camera.changed(dataset, StudyDate="", StudyInstanceUID=f"2.25.{number + 1}")
        file, sent = daemon.file(camera.changed(dataset, PatientName=f"Number {number}.")), []
        time.sleep(1 + number / 37)  # Each comes at another point between the page's requests.
        with camera.association(daemon.port, file) as link:
            link.bind(evt.EVT_DATA_SENT, lambda _: sent.append(time.perf_counter()))
            link.send_c_store(file)
            last_byte = sent[-1]
        page.wait_for_selector(f"main:has-text('Number {number}.') .tile img", state="attached")
        return time.perf_counter() - last_byte

    files = samples.dicoms(sized(20, 2))
    with node(samples) as daemon, logged_in(daemon, "/cameras/CAMERA") as page:
        (times,) = race(19, one)
    figure = f"{1000 * median(times):.0f} ms, at most {1000 * max(times):.0f} ms"
    fact("Last byte in to the verdict on the photographer's screen", figure)


def delay(samples):
    pacs, arrived, marks = Pacs(), threading.Event(), {}

    def answer(event):
        if event.request.AffectedSOPClassUID == uid.EnhancedSRStorage:
            marks["report"] = time.perf_counter()
            arrived.set()
        return 0

    def one(daemon, file):
        time.sleep(0.3 if marks.get("busy") else 3.2)  # Idle means that it has hung up.
        with camera.association(daemon.port, file) as link:
            link.bind(evt.EVT_DATA_SENT, lambda _: marks.update(sent=time.perf_counter()))
            arrived.clear()
            link.send_c_store(file)
            arrived.wait()
            return marks["report"] - marks["sent"]

    pacs.answer, files = answer, samples.dicoms(sized(20, 12))
    with started(pacs), sink() as (other,):
        destinations = [
            pacs.destination(senders=["CAMERA"]),
            other | {"name": "old", "senders": ["OLD"]},
        ]
        with node(samples, destinations=destinations) as daemon:
            idle, theirs = race(
                9, lambda n: one(daemon, files[n]), lambda n: peer.detect(samples.jpeg(n))
            )
            row("Last byte in to report delivered, idle", idle, BASELINE, theirs)
            fill(daemon, samples.dicoms(sized(100, 2)), 10_000)
            marks["busy"] = True
            (busy,) = race(9, lambda n: one(daemon, files[10 + n]))
            assert queries.count_jobs(daemon.database, "queued") > 9000
            row("The same, behind a backlog of 10,000", busy, "idle", idle)


def fill(daemon, files, count):
    """Queue these files over and over, as a replay or a fetch would."""
    rows = [
        {
            "file": daemon.spool.name(link),
            "digest": str(number),
            "size": 1,
            "received_at": time.time(),
            "sender": "OLD",
            "sop_instance_uid": str(link),
            "study_instance_uid": "",
            "identity": "",
            "priority": REPLAY,
        }
        for number in range(count)
        for link in [daemon.spool.photographs / f"{time.time_ns()}-{number}"]
    ]
    for number, one in enumerate(rows):
        os.link(files[number % len(files)], daemon.spool.root / one["file"])
    with daemon.database.write() as tx:
        tx.connection.execute(insert(Job), rows)


def two_workers(samples):
    two, one = race(
        5, lambda _: seconds_a_job(samples, 2), lambda _: seconds_a_job(samples, 1), warm_up=False
    )
    row("Two workers on a filled queue, each", two, "one worker", one)


def seconds_a_job(samples, workers, **settings):
    with node(samples, workers, **settings) as daemon:
        fill(daemon, samples.dicoms(sized(100, 2)), sized(400, 200))
        time.sleep(POLL_SECONDS + 0.5)
        start, left = time.perf_counter(), queries.count_jobs(daemon.database, "queued")
        until(lambda: not queries.count_jobs(daemon.database, "queued", most=1), 600)
        return (time.perf_counter() - start) / left


PARTS = (
    receiving,
    whole_daemon,
    replay_and_rest,
    classical_daemon,
    delay,
    two_workers,
    verdict_on_screen,
)
