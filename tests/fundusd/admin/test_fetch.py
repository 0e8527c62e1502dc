import subprocess

from pydicom import uid
from tests.rig import camera
from tests.rig.daemon import Daemon
from tests.rig.pacs import Orthanc, Pacs
from tests.rig.ports import free_ports
from tests.rig.programs import need, until

from fundus_db.tables import LIVE, REPLAY

DAYS = "--since", "2020-02-28", "--until", "2020-03-01"


def test_old_studies_come_once_behind_live_work_and_are_routed_as_the_pacs_own(running, tmp_path):
    daemon, other = Daemon(tmp_path), running(Pacs("other"))
    orthanc = running(
        Orthanc(tmp_path / "orthanc", DicomModalities={"f": ["FUNDUSD", "127.0.0.1", daemon.port]})
    )
    daemon.configure(
        senders=[{"ae_title": "ORTHANC", "name": "archive"}, {"ae_title": "CAMERA"}],
        destinations=[
            orthanc.destination(senders=["archive"], send=["report", "preview", "original"]),
            other.destination(senders=["CAMERA"]),
        ],
    )
    old = [
        camera.photograph(StudyDate=day, PatientID=day)
        for day in ("20200229", "20200301", "20200302", "")
    ]
    scan = camera.native(SOPClassUID=uid.CTImageStorage, Modality="CT", StudyDate="20200229")
    camera.store(orthanc.port, *map(daemon.file, [*old, scan]))
    running(daemon).send(camera.photograph(PatientID="LIVE"))

    assert "one of: orthanc, other" in daemon.command("fetch", *DAYS, status=2).stderr
    fetch = "fetch", "--from", "orthanc"
    assert "2 would be fetched" in daemon.command(*fetch, *DAYS, "--dry-run").stderr
    assert len(daemon.jobs()) == 1
    assert "2 fetched" in daemon.command(*fetch, *DAYS).stderr
    daemon.settled()
    assert "Photographs: 2 already here." in daemon.command(*fetch, *DAYS).stderr
    daemon.command(*fetch, "--study", old[2].StudyInstanceUID)
    assert "has no study 1.2.3" in daemon.command(*fetch, "--study", "1.2.3", status=1).stderr
    assert [(job.patient_id, job.sender, job.priority) for job in daemon.settled()] == [
        ("LIVE", "CAMERA", LIVE),
        *((day, "archive", REPLAY) for day in ("20200229", "20200301", "20200302")),
    ]
    assert {one.PatientID for one in other.objects()} == {"LIVE"}
    assert sorted(map(len, orthanc.studies().values())) == [1, 1, 3, 3, 3]


def test_dcmtk_serves_as_a_source_and_each_obstacle_is_named(running, tmp_path):
    daemon, (port,), store = Daemon(tmp_path), free_ports(1), tmp_path / "store"
    store.mkdir()
    (tmp_path / "qr.cfg").write_text(
        f"NetworkTCPPort = {port}\nMaxPDUSize = 16384\nMaxAssociations = 4\n"
        f"HostTable BEGIN\nf = (FUNDUSD, 127.0.0.1, {daemon.port})\nHostTable END\n"
        "VendorTable BEGIN\nVendorTable END\n"
        f"AETable BEGIN\nFUNDUSD {store} RW (9, 99mb) ANY\nAETable END\n"
    )
    sources = [{"name": "old", "ae_title": "FUNDUSD", "host": "127.0.0.1", "port": port}]
    daemon.configure(sources=sources)
    running(daemon)
    assert "no DICOM answer" in daemon.command("fetch", *DAYS, status=1).stderr
    assert "either --study" in daemon.command("fetch", status=2).stderr
    assert "not a UID" in daemon.command("fetch", "--study", "*", status=2).stderr
    with subprocess.Popen([need("dcmqrscp"), "-c", tmp_path / "qr.cfg"]) as pacs:
        try:
            until(lambda: camera.echo(port))
            assert camera.store(port, daemon.file(camera.native(StudyDate="20200229"))) == [0]
            daemon.configure(sources=sources, listen={"ae_title": "STRANGER"})
            assert (
                'does not know where "STRANGER" is'
                in daemon.command("fetch", *DAYS, status=1).stderr
            )
            daemon.configure(sources=sources, senders=[{"ae_title": "CAMERA"}])
            assert "would be refused" in daemon.command("fetch", *DAYS, status=2).stderr
            daemon.configure(sources=sources)
            assert "1 fetched" in daemon.command("fetch", *DAYS).stderr
            assert [(job.verdict, job.priority) for job in daemon.settled()] == [("ok", REPLAY)]
        finally:
            pacs.kill()
    daemon.stop()
    assert "not running" in daemon.command("fetch", *DAYS, status=2).stderr
