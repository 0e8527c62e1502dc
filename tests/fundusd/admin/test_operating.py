"""Replay, export, prune, backup and check, as an administrator uses them."""

import csv
import io
import shutil
import threading
from itertools import pairwise

import cv2
from pydicom import uid
from tests.rig import camera, reading
from tests.rig.daemon import Daemon
from tests.rig.pacs import Pacs, source_of
from tests.rig.programs import records, until


def uids(datasets):
    return [dataset.SOPInstanceUID for dataset in datasets]


def test_a_replay_names_its_predecessor_and_a_resend_keeps_the_uids(pacs, serve):
    daemon = serve(destinations=[pacs.destination()])
    source = camera.photograph()
    daemon.send(source, camera.photograph())
    daemon.settled()
    first, study = pacs.objects("report")[0], ["--study", source.StudyInstanceUID]

    assert "Choose jobs by" in daemon.command("replay", status=2).stderr
    assert daemon.command("replay", *study, "--dry-run").stdout.startswith(
        "would analyse again: job 1,"
    )
    assert [job.replay for job in daemon.settled()] == [1, 1]
    daemon.command("replay", *study, "--no-send")
    assert len(pacs.received) == 8

    daemon.stop()
    daemon.command("replay", *study, "--method", "regression")
    second = pacs.objects("report")[-1]
    named = second.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0]
    assert named.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == first.SOPInstanceUID
    assert named.SeriesInstanceUID == first.SeriesInstanceUID != second.SeriesInstanceUID
    assert ("Algorithm Name", "fundusd regression") in reading.statements(second)

    daemon.command("replay", *study, "--resend")
    assert sorted(uids(pacs.objects()[-4:])) == sorted(uids(pacs.objects()[-8:-4]))
    assert len(pacs.received) == 16 and not daemon.stray_files()


def test_header_text_stays_text_and_out_of_logs_and_metrics(serve, tmp_path):
    daemon = serve()
    daemon.send(
        camera.photograph(
            PatientName="=cmd|' /C calc'!A0",
            PatientID="S3CRET\x1b[2J\x07;=1",
            PatientBirthDate="19500102",
        )
    )
    daemon.settled()
    (row,) = csv.DictReader(io.StringIO(daemon.command("export").stdout))
    assert (row["patient_name"], row["patient_id"]) == (
        "'=cmd|' /C calc'!A0",
        r"S3CRET\x1b[2J\x07;'=1",
    )
    for command in (["queue", "list"], ["queue", "show", 1], ["export", "--format", "jsonl"]):
        shown = daemon.command(*command).stdout
        assert "S3CRET" in shown and shown.replace("\n", "").isprintable()
    public = daemon.log + daemon.get("/metrics") + daemon.get("/health")
    assert 'fundusd_verdicts_total{camera="CAMERA",sender="CAMERA",verdict="ok"} 1.0' in public
    assert not any(secret in public for secret in ("S3CRET", "calc", "19500102"))

    (shown,) = records(
        daemon.command("queue", "show", 1, "--format", "jsonl", "--picture", tmp_path / "p.jpg")
    )
    assert [event["event"] for event in shown["history"][:2]] == ["received from CAMERA", "done"]
    assert cv2.imread(tmp_path / "p.jpg").shape[1] == camera.SIZE


def test_an_export_carries_on_where_it_ended(serve, tmp_path):
    daemon, table = serve(), tmp_path / "results.csv"
    export = (
        "export",
        "--output",
        table,
        "--resume",
        tmp_path / "mark",
        "--masks",
        tmp_path / "masks",
    )
    for pictures in ([camera.retina()], [], [camera.retina() * 0, camera.retina()]):
        daemon.send(*map(camera.photograph, pictures))
        daemon.settled()
        daemon.command(*export)
    rows = list(csv.DictReader(io.StringIO(table.read_text())))
    assert [(row["job"], row["status"], bool(row["mask"])) for row in rows] == [
        ("1", "ok", True),
        ("2", "ungradable", False),
        ("3", "ok", True),
    ]
    mask = cv2.imread(rows[0]["mask"], cv2.IMREAD_UNCHANGED)
    assert (
        mask.shape == (camera.SIZE,) * 2
        and mask[camera.DISC[::-1]] == 255
        and mask[camera.FOVEA[::-1]] == 0
    )
    table.write_text("job,status\n3,ok\n")
    daemon.send(camera.photograph(camera.another_picture()))
    daemon.settled()
    daemon.command(*export)
    assert table.read_text() == "job,status\n3,ok\n4,ok\n"
    assert daemon.command("export", "--until", "20010131").stdout == ""
    assert "is not a date" in daemon.command("export", "--since", "01/02/2027", status=2).stderr


def test_the_daemon_prunes_by_age_what_an_archive_has(pacs, serve):
    settings = {
        "senders": [{"ae_title": "ARCHIVE", "archive": True}, {"ae_title": "CAMERA"}],
        "destinations": [pacs.destination(senders="all")],
    }
    daemon = serve(**settings)
    daemon.send(camera.photograph(), camera.photograph(PatientID=""), ae_title="ARCHIVE")
    daemon.send(camera.photograph())
    daemon.settled()
    daemon.stop()
    daemon.configure(**settings, storage={"keep_days": 1e-6})
    daemon.start()
    until(lambda: '"pruned"' in daemon.log)
    assert [job.id for job in daemon.jobs()] == [2, 3] and not daemon.stray_files()
    assert 'no archive gets the photographs of "CAMERA"' in daemon.command("check", status=1).stdout


def test_a_backup_taken_under_load_carries_on_with_no_second_report(pacs, serve, tmp_path):
    daemon = serve(destinations=[pacs.destination(send=["report"])])
    files, backup, sent = (
        [daemon.file(camera.photograph()) for _ in range(12)],
        tmp_path / "backup",
        [],
    )
    export = "export", "--format", "jsonl", "--resume", tmp_path / "mark"
    backed_up = threading.Event()

    def stream():
        while not backed_up.wait(0.15):
            sent.append(daemon.file(camera.photograph()))
            camera.store(daemon.port, sent[-1])

    (sender := threading.Thread(target=stream)).start()
    daemon.command("backup", backup)
    backed_up.set()
    sender.join()
    camera.store(daemon.port, *files)
    daemon.settled()
    daemon.command(*export)
    daemon.stop()
    assert "neither empty nor" in daemon.command("backup", tmp_path / "sent", status=2).stderr

    shutil.rmtree(daemon.spool.root)
    shutil.copytree(backup, daemon.spool.root)
    restored = Daemon(tmp_path, destinations=[pacs.destination(send=["report"])]).start()
    try:
        assert 0 < len(restored.jobs()) <= len(sent)
        # The cameras send everything again, since nobody knows where the backup ended.
        camera.store(restored.port, *sent, *files)
        assert [job.state for job in restored.settled()] == ["done"] * (len(sent) + 12)
        assert len(records(restored.command(*export))) >= 12
    finally:
        restored.stop()
    reports = {(source_of(report), report.SOPInstanceUID) for report in pacs.objects()}
    assert len(reports) == len(sent) + 12 < len(pacs.received)


def test_check_says_what_each_destination_accepts_and_names_each_fix(running, tmp_path):
    good, picky, down = (
        running(Pacs("good")),
        running(Pacs("picky", [uid.SegmentationStorage])),
        Pacs("down"),
    )
    daemon = Daemon(tmp_path, destinations=[good.destination()])
    assert "accepts report, mask, overlay, preview, original" in daemon.command("check").stdout
    assert not daemon.spool.root.exists()

    daemon.configure(
        storage={"reserve_mb": 2**40},
        senders=[{"ae_title": "A"}, {"ae_title": "B"}],
        destinations=[each.destination(senders=["A"]) for each in (picky, down)],
    )
    lines = daemon.command("check", status=1).stdout.splitlines()
    failures = [line + fix for line, fix in pairwise(lines) if line.startswith("FAIL")]
    expected = (
        'Add "B" to',
        "queue prune",
        'Remove "mask"',
        f"no DICOM answer from 127.0.0.1 port {down.port}",
    )
    assert all(
        words in failure and "Fix:" in failure
        for words, failure in zip(expected, failures, strict=True)
    )


def test_a_command_without_a_queue_says_where_it_looked(tmp_path):
    assert (
        f"no queue in {tmp_path}/state"
        in Daemon(tmp_path).command("queue", "list", status=2).stderr
    )
