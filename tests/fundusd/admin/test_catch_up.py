"""What reached the tutorial's Orthanc while the daemon was down gets its report."""

import json
from pathlib import Path

from pydicom import uid
from tests.rig import camera
from tests.rig.daemon import Daemon
from tests.rig.pacs import Orthanc
from tests.rig.programs import until

ROUTE = Path(__file__).parents[3] / "deploy/route-to-fundusd.lua"


def test_it_catches_up_with_what_came_meanwhile_and_with_nothing_else(running, tmp_path):
    daemon = Daemon(tmp_path)
    known = {"fundusd": ["FUNDUSD", "127.0.0.1", daemon.port]}
    orthanc = running(Orthanc(tmp_path / "o", DicomModalities=known, LuaScripts=[str(ROUTE)]))
    sender = {
        "ae_title": "ORTHANC",
        "archive": True,
        "catch_up": f"http://127.0.0.1:{orthanc.http}",
    }
    daemon.configure(senders=[sender], destinations=[orthanc.destination(send=["report"])])

    def photograph(patient, **more):
        camera.store(orthanc.port, daemon.file(camera.photograph(PatientID=patient, **more)))

    def forwards_have_ended():
        return all(j["State"] in ("Success", "Failure") for j in orthanc.json("/jobs?expand"))

    photograph("OLD ARCHIVE")
    until(lambda: orthanc.json("/jobs") and forwards_have_ended())
    running(daemon)
    until(lambda: daemon.spool.has("catch-up.json"))
    photograph("LIVE"), photograph("ERASED")
    until(lambda: len(daemon.jobs()) == 2)
    daemon.settled()
    daemon.stop()
    daemon.command("queue", "prune", "--patient", "ERASED")

    until(forwards_have_ended)
    forwards = len(orthanc.json("/jobs"))
    photograph("TODAY"), photograph("A VAN'S, OF LAST YEAR", StudyDate="20200229")
    photograph("SCAN", SOPClassUID=uid.CTImageStorage)
    until(lambda: len(orthanc.json("/jobs")) > forwards and forwards_have_ended())
    daemon.start()
    until(lambda: daemon.log.count('"caught up"') == 2)
    assert [(job.patient_id, job.deliveries[0].state) for job in daemon.settled()] == [
        (patient, "sent") for patient in ("LIVE", "TODAY", "A VAN'S, OF LAST YEAR")
    ]
    assert "received again" not in daemon.log
    assert 'ok    sender "ORTHANC"' in daemon.command("check").stdout

    daemon.stop(), orthanc.stop(), daemon.start()
    until(lambda: "cannot catch up with ORTHANC" in str(json.loads(daemon.get("/health"))))
