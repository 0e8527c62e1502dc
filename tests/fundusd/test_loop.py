"""From C-STORE to the PACS."""

import io
import json
import math
import os
import pty
import socket
import subprocess

import pytest
from pydicom import dcmread, uid
from pynetdicom.dsutils import split_dataset
from tests.rig import camera, reading
from tests.rig.daemon import SABOTEUR, Daemon
from tests.rig.pacs import Orthanc, Pacs, kind_of
from tests.rig.programs import FUNDUSD, fundusd, is_alive, records, run, until, validation_errors


def data_set(path):
    return path.read_bytes()[split_dataset(path)[1] :]


def test_a_photograph_from_storescu_ends_as_valid_objects_in_its_study_in_orthanc(
    running, serve, tmp_path
):
    orthanc = running(Orthanc(tmp_path / "orthanc"))
    daemon = serve(
        destinations=[
            orthanc.destination(send=["report", "mask", "overlay", "preview", "original"])
        ]
    )
    sources = [
        camera.photograph(PatientID="A"),
        camera.photograph(camera.retina()[:, ::-1], PatientID="B"),
    ]
    run("echoscu", "127.0.0.1", daemon.port)
    run("storescu", "-xy", "127.0.0.1", daemon.port, *map(daemon.file, sources))
    daemon.settled()

    studies = orthanc.studies()
    assert set(studies) == {(source.PatientID, source.StudyInstanceUID) for source in sources}
    for source, disc_x in zip(
        sources, (camera.DISC[0], camera.SIZE - 1 - camera.DISC[0]), strict=True
    ):
        files = {
            kind_of(dcmread(io.BytesIO(file))): file
            for file in studies[source.PatientID, source.StudyInstanceUID]
        }
        assert set(files) == {"report", "mask", "overlay", "preview", "original"}
        for kind in set(files) - {"original"}:
            assert validation_errors(camera.save(files[kind], tmp_path / f"{kind}.dcm")) == []
        found = reading.groups(dcmread(tmp_path / "report.dcm"))
        assert math.dist(reading.point(found["disc"]), (disc_x, camera.DISC[1])) < 10
        assert reading.mask(dcmread(tmp_path / "mask.dcm"), source.SOPInstanceUID)[
            camera.DISC[1], disc_x
        ]

    listed = records(daemon.command("queue", "list", "--format", "jsonl"))
    assert [
        (job["sop_instance_uid"], job["study_instance_uid"], job["state"], job["reason"])
        for job in listed
    ] == [
        (source.SOPInstanceUID, source.StudyInstanceUID, "done", None) for source in sources[::-1]
    ]
    steps = [
        event["event"]
        for event in map(json.loads, daemon.log.splitlines())
        if event.get("job") == 1
    ]
    assert sorted(steps) == sorted(["received", "claimed", "done", *["sent"] * 5])


def test_the_demo_leaves_its_objects_and_a_picture(tmp_path):
    fundusd("demo", cwd=tmp_path)
    assert {path.name for path in (tmp_path / "demo").iterdir()} == {
        *("photograph.dcm", "report.dcm", "mask.dcm", "overlay.dcm", "preview.dcm", "picture.jpg")
    }
    assert "fovea" in reading.groups(dcmread(tmp_path / "demo/report.dcm"))


def test_bytes_are_kept_as_they_came_in_a_private_folder_and_no_uid_makes_a_path(serve, tmp_path):
    daemon = serve()
    sent = daemon.file(camera.photograph(SOPInstanceUID="../../escape"))
    assert camera.store(daemon.port, sent) == [0]
    (job,) = daemon.settled()
    assert data_set(daemon.spool.root / job.file) == data_set(sent)
    assert (job.state, job.unrouted) == ("done", True)
    assert daemon.spool.root.stat().st_mode & 0o077 == 0
    assert not list(tmp_path.rglob("escape*")) and not daemon.stray_files()


def test_results_wait_for_a_pacs_that_is_down_and_survive_a_kill(running, serve):
    pacs = Pacs()
    daemon = serve(destinations=[pacs.destination()])
    assert daemon.send(camera.photograph()) == [0]
    until(lambda: any(d.attempts for job in daemon.jobs() for d in job.deliveries))
    (trouble,) = until(lambda: json.loads(daemon.get("/health"))["troubles"])
    assert trouble == f"destination pacs is down: no DICOM answer from 127.0.0.1 port {pacs.port}"
    assert 'fundusd_destination_up{destination="pacs"} 0.0' in daemon.get("/metrics")
    daemon.kill()
    running(pacs)
    daemon.start().settled()
    assert sorted(map(kind_of, pacs.objects())) == ["mask", "overlay", "preview", "report"]
    until(lambda: json.loads(daemon.get("/health"))["status"] == "ok")


def test_one_object_that_is_refused_or_chokes_the_pacs_does_not_stop_the_others(running, serve):
    pacs = running(Pacs(refuses=[uid.SegmentationStorage], syntaxes=[uid.ImplicitVRLittleEndian]))

    def answer(event):
        if kind_of(event.dataset) == "report" and event.dataset.PatientID == "CHOKE":
            event.assoc.abort()
        return {"FULL": 0xA700, "BAD": 0xC000}.get(event.dataset.PatientID) or pacs.keep(
            event
        ) + 0xB000

    pacs.answer = answer
    daemon = serve(destinations=[pacs.destination()])
    daemon.send(*(camera.photograph(PatientID=name) for name in ("CHOKE", "FULL", "BAD", "FINE")))
    until(lambda: sum(d.attempts > 0 for job in daemon.jobs() for d in job.deliveries) == 16)
    assert [[d.state for d in job.deliveries] for job in daemon.jobs()] == [
        ["pending", "refused", "sent", "sent"],
        ["pending", "refused", "pending", "pending"],
        ["refused", "refused", "refused", "refused"],
        ["sent", "refused", "sent", "sent"],
    ]
    assert "does not accept Segmentation Storage" in daemon.jobs()[0].deliveries[1].reason

    pacs.stop()
    pacs.refuses, pacs.answer = (), pacs.keep
    pacs.start()
    daemon.command("queue", "retry")
    assert {d.state for job in daemon.settled() for d in job.deliveries} == {"sent"}


@pytest.fixture
def systemd(monkeypatch):
    """Gives the daemon's next notice."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
        name = f"fundusd-test-{os.getpid()}"
        line.bind(f"\0{name}")
        line.settimeout(30)
        monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}")
        yield lambda: line.recv(999)


def test_sigterm_stops_it_cleanly_and_systemd_hears_of_each_stage(serve, systemd):
    daemon = serve()
    assert systemd() == b"READY=1"
    assert camera.echo(daemon.port)
    assert systemd() == b"STATUS=ok; 0 queued\nWATCHDOG=1"
    daemon.send(*(camera.photograph() for _ in range(8)))
    children = daemon.children()
    assert daemon.stop() == 0
    until(lambda: systemd() == b"STOPPING=1")
    assert len(children) == 2 and not any(map(is_alive, children))
    assert not daemon.jobs("running") and not daemon.stray_files()


def test_a_worker_that_is_slow_to_start_is_waited_for_with_no_watchdog_set(serve, systemd):
    daemon = serve(environment=SABOTEUR | {"SABOTAGE": "slow start"})
    assert systemd() == b"READY=1"
    assert "worker lost" not in daemon.log


def test_a_terminal_gets_readable_logs(tmp_path):
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [*FUNDUSD, "serve", "--config", Daemon(tmp_path).config], stderr=terminal
    ) as daemon:
        line = os.read(screen, 999).decode()
        daemon.terminate()
    os.close(screen), os.close(terminal)
    assert "ready" in line and not line.startswith("{")


@pytest.mark.parametrize("section", ["listen", "web"])
def test_a_port_in_use_is_named(tmp_path, section):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = Daemon(tmp_path, **{section: {"port": port}}).command("serve", status=2)
    assert f"port {port}, as [{section}] asks: Address already in use" in done.stderr


def test_a_missing_model_stops_the_start(tmp_path):
    assert (
        "holds no network model"
        in Daemon(tmp_path, analysis={"model": "."}).command("serve", status=2).stderr
    )


def test_a_destination_is_called_while_a_photograph_is_analysed_and_not_held_if_nothing_comes(
    pacs, serve
):
    daemon = serve(destinations=[pacs.destination()])
    daemon.send(camera.photograph())
    until(lambda: len(pacs.received) == 4 and not pacs.callers)
    daemon.send(camera.photograph(camera.retina()[..., [1, 1, 1]]))
    until(lambda: pacs.callers)
    until(lambda: not pacs.callers)
    assert ([job.state for job in daemon.settled()], len(pacs.received)) == (["done", "skipped"], 4)


def test_a_pacs_that_prefers_implicit_syntax_and_takes_both_gets_the_explicit_one(running, serve):
    pacs = running(Pacs(syntaxes=[uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian]))
    daemon = serve(destinations=[pacs.destination()])
    daemon.send(camera.photograph())
    daemon.settled()
    syntaxes = [found.file_meta.TransferSyntaxUID for found in pacs.objects()]
    assert syntaxes == [uid.ExplicitVRLittleEndian] * 4
