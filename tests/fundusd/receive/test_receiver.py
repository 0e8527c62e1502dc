"""What the receiver refuses, and that it goes on serving."""

import os
import shutil
import signal
import socket
import sqlite3
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from pydicom import uid
from pynetdicom import evt
from pynetdicom.dsutils import split_dataset
from tests.rig import camera
from tests.rig.daemon import SABOTEUR, Daemon
from tests.rig.peer import COMMITMENT
from tests.rig.programs import is_alive, need, run, small_disk, until

from fundusd.limits import INSTANCE_BYTES


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    """Every process of it is capped at 2 GB."""
    need("prlimit")
    daemon = Daemon(
        tmp_path_factory.mktemp("receiver"),
        wrapper=["prlimit", f"--data={2 * 2**30}"],
        environment=SABOTEUR,
        listen={"silence_seconds": 4},
        analysis={"time_limit_seconds": 3},
        senders=[{"ae_title": "CAMERA"}, {"ae_title": "ELSEWHERE", "address": "192.0.2.0/24"}],
    ).start()
    yield daemon
    daemon.stop()


def still_serves(daemon):
    return (
        daemon.send(camera.photograph()) == [0]
        and daemon.settled()[-1].state == "done"
        and until(lambda: not daemon.stray_files())
    )


def with_body(daemon, body, syntax=uid.ExplicitVRLittleEndian):
    """A file whose meta information is sound, and whose data set is `body`."""
    dataset = camera.native(camera.retina()[:8, :8])
    dataset.file_meta.TransferSyntaxUID = syntax
    path = daemon.file(dataset)
    path.write_bytes(path.read_bytes()[: split_dataset(path)[1]] + body)
    return path


def test_only_listed_senders_at_their_own_address_get_in(daemon):
    assert camera.echo(daemon.port, "CAMERA")
    assert not camera.echo(daemon.port, "STRANGER")
    assert not camera.echo(daemon.port, "ELSEWHERE")
    assert (
        "Calling AE Title Not Recognized"
        in run("echoscu", "127.0.0.1", daemon.port, check=False).stderr
    )


def test_storage_commitment_is_not_offered(daemon):
    with camera.association(daemon.port, classes=[COMMITMENT]) as link:
        assert [context.abstract_syntax.name for context in link.accepted_contexts] == [
            "Verification SOP Class"
        ]


def test_a_data_set_that_cannot_be_parsed_gets_c000(daemon):
    nested = (
        struct.pack("<HH2sHIHHI", 8, 0x1140, b"SQ", 0, 2**32 - 1, 0xFFFE, 0xE000, 2**32 - 1) * 5000
    )
    assert (
        camera.store(daemon.port, with_body(daemon, b"garbage!" * 99), with_body(daemon, nested))
        == [0xC000] * 2
    )
    assert still_serves(daemon)


def test_a_data_set_of_another_class_gets_a900(daemon):
    other = daemon.file(camera.native(SOPClassUID=uid.CTImageStorage))
    assert camera.store(
        daemon.port, with_body(daemon, other.read_bytes()[split_dataset(other)[1] :])
    ) == [0xA900]


@pytest.mark.parametrize("spoil", [delattr, lambda command, name: setattr(command, name, None)])
@pytest.mark.parametrize(
    "keyword", ["AffectedSOPClassUID", "AffectedSOPInstanceUID", "MessageID", "CommandField"]
)
def test_a_request_that_lacks_a_field_is_cut_off_and_the_cause_logged(daemon, keyword, spoil):
    file, before = daemon.file(camera.photograph()), daemon.log.count("lacks a UID")
    with camera.association(daemon.port, file) as link:
        link.bind(evt.EVT_DIMSE_SENT, lambda sent: spoil(sent.message.command_set, keyword))
        assert "Status" not in link.send_c_store(file)
    assert daemon.log.count("lacks a UID") == before + 1
    assert still_serves(daemon)


def test_an_instance_past_the_limit_is_refused_also_when_deflated(daemon):
    large = daemon.file(camera.native())
    with large.open("ab") as file:
        file.truncate(INSTANCE_BYTES + 2**20)
    deflater = zlib.compressobj(1, wbits=-15)
    bomb = b"".join(deflater.compress(bytes(2**24)) for _ in range(33)) + deflater.flush()
    assert (
        camera.store(
            daemon.port, large, with_body(daemon, bomb, uid.DeflatedExplicitVRLittleEndian)
        )
        == [0xA700] * 2
    )
    assert daemon.log.count("larger than the limit of 512 MB") == 2
    assert still_serves(daemon)


def test_a_picture_past_the_limit_fails_before_it_is_decoded(daemon):
    stream = bytearray(camera.jpeg())
    struct.pack_into(">HH", stream, stream.index(b"\xff\xc0") + 5, 60000, 60000)
    daemon.send(camera.compressed(bytes(stream), Rows=60000, Columns=60000))
    assert (
        daemon.settled()[-1].reason == "60000 by 60000 pixels is past the limit of 100 megapixels"
    )
    assert still_serves(daemon)


def test_a_pdu_past_the_limit_ends_its_connection(daemon):
    with socket.create_connection(("127.0.0.1", daemon.port), 2) as line:
        line.sendall(struct.pack(">BBI", 1, 0, 2**32 - 1))
        assert line.recv(99) == b""
    assert still_serves(daemon)


@pytest.mark.parametrize(
    ("how", "cause"), [("CRASH", "Segmentation fault"), ("HANG", "longer than 3 s")]
)
def test_a_file_that_kills_its_worker_three_times_fails_and_the_queue_moves_on(daemon, how, cause):
    daemon.send(camera.compressed(camera.poisoned(how)), camera.photograph())
    bad, good = daemon.settled(90)[-2:]
    assert (bad.state, bad.crashes, good.state) == ("failed", 3, "done")
    assert cause in bad.reason


def test_silent_connections_take_no_place_and_are_dropped(daemon):
    with ExitStack() as stack:
        lines = [
            stack.enter_context(socket.create_connection(("127.0.0.1", daemon.port), 20))
            for _ in range(100)
        ]
        lines[0].sendall(b"\x01\x00")
        idle = stack.enter_context(camera.association(daemon.port))
        assert camera.echo(daemon.port)
        assert [line.recv(9) for line in lines] == [b""] * 100
        until(lambda: not idle.is_established)


def test_fifty_senders_at_once_all_finish_and_echo_is_answered_meanwhile(serve):
    need("storescu")
    daemon = serve()
    files = [daemon.file(camera.photograph()) for _ in range(50)]
    with ThreadPoolExecutor(50) as senders:
        sending = [
            senders.submit(run, "storescu", "-R", "-xy", "127.0.0.1", daemon.port, file)
            for file in files
        ]
        run("echoscu", "127.0.0.1", daemon.port)
        assert [sender.result().returncode for sender in sending] == [0] * 50
    assert [job.state for job in daemon.settled()] == ["done"] * 50


def test_the_association_past_the_limit_is_told_to_try_again(serve):
    daemon = serve()
    with ExitStack() as stack:
        for _ in range(64):
            stack.enter_context(camera.held_open(daemon.port))
        assert (
            "Local Limit Exceeded" in run("echoscu", "127.0.0.1", daemon.port, check=False).stderr
        )
    assert until(lambda: camera.echo(daemon.port))


def test_a_locked_database_gets_a700_and_the_retry_succeeds(daemon):
    """The wait for the lock is longer than `silence_seconds`, and is not the caller's silence."""
    file = daemon.file(camera.photograph())
    with camera.association(daemon.port, file) as link:
        with closing(sqlite3.connect(daemon.spool.database)) as lock:
            lock.execute("BEGIN IMMEDIATE")
            assert link.send_c_store(file).Status == 0xA700
        assert link.send_c_store(file).Status == 0
    assert still_serves(daemon)


def test_a_receiver_that_is_killed_is_replaced_and_what_it_left_is_adopted_or_cleared(serve):
    daemon = serve()
    first, workers = daemon.receiver(), daemon.workers()
    with closing(sqlite3.connect(daemon.spool.database)) as lock, ThreadPoolExecutor() as threads:
        lock.execute("BEGIN IMMEDIATE")
        sending = threads.submit(daemon.send, camera.photograph())
        until(lambda: any(daemon.spool.photographs.glob("*/*")))
        (next(daemon.spool.incoming.parent.iterdir()) / "half").write_bytes(b"half a file")
        os.kill(first, signal.SIGKILL)
        assert sending.result() == [None]
    until(lambda: camera.echo(daemon.port))
    assert still_serves(daemon) and [job.state for job in daemon.jobs()] == ["done"] * 2
    assert daemon.receiver() != first and daemon.workers() == workers
    (lost,) = (event for event in daemon.events() if event["event"] == "receiver lost")
    assert lost["reason"] == "its process died (Killed)"
    assert '"status":"ok"' in daemon.get("/health")


def test_a_receiver_that_hangs_is_replaced(serve):
    daemon = serve(environment=SABOTEUR | {"SABOTAGE": "impatient with the receiver"})
    os.kill(frozen := daemon.receiver(), signal.SIGSTOP)
    until(lambda: not is_alive(frozen))
    until(lambda: camera.echo(daemon.port))
    assert "it took longer than 4 s" in daemon.log and still_serves(daemon)


def test_files_are_taken_while_the_main_process_stands_still(serve):
    daemon = serve()
    os.kill(daemon.process.pid, signal.SIGSTOP)
    try:
        # More answers than the pipe to the main process holds.
        file = daemon.file(camera.native(camera.retina()[:8, :8]))
        assert camera.store(daemon.port, *[file] * 400, timeout=20) == [0] * 400
    finally:
        os.kill(daemon.process.pid, signal.SIGCONT)
    until(lambda: 'received_total{answer="stored",sender="CAMERA"} 400' in daemon.get("/metrics"))


def test_a_disk_that_is_nearly_full_gets_a700_and_what_was_taken_is_delivered(pacs, tmp_path):
    with small_disk(tmp_path / "disk", 24) as disk:
        daemon = Daemon(
            tmp_path,
            storage={"directory": "disk/state", "reserve_mb": 8},
            destinations=[pacs.destination()],
        ).start()
        try:
            statuses = daemon.send(*(camera.native() for _ in range(16)))
            assert set(statuses) == {0, 0xA700}
            assert len(daemon.settled()) == len(pacs.objects("report")) == statuses.count(0)
            assert shutil.disk_usage(disk).free > 4 * 2**20 and not daemon.stray_files()
        finally:
            daemon.stop()


def test_a_second_daemon_on_the_same_folder_is_refused(daemon, tmp_path):
    second = Daemon(tmp_path, storage={"directory": str(daemon.spool.root)})
    assert "Another fundusd is serving" in second.command("serve", status=2).stderr
    assert still_serves(daemon)
