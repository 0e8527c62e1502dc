"""Receivers for results: one that misbehaves on demand, and a real Orthanc."""

import io
import json
import subprocess
import urllib.request
from pathlib import Path

import pytest
from pydicom import dcmread, uid
from pynetdicom import ALL_TRANSFER_SYNTAXES, evt
from tests.rig.peer import COMMITMENT, HANDLERS, VERIFICATION, entity
from tests.rig.ports import free_ports
from tests.rig.programs import need, until

from fundusd.images.scope import ANALYSED_CLASSES

KINDS = {
    uid.EnhancedSRStorage: "report",
    uid.ComprehensiveSRStorage: "report",
    uid.SegmentationStorage: "mask",
    uid.ColorSoftcopyPresentationStateStorage: "overlay",
}


def kind_of(dataset):
    own = dataset.get("Manufacturer") == "fundusd"
    return KINDS.get(dataset.SOPClassUID, "preview") if own else "original"


def source_of(report):
    series = report.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence[0]
    return series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID


class Pacs:
    """`answer(event)` gives the status. It may also hang or abort."""

    def __init__(self, name="pacs", refuses=(), syntaxes=ALL_TRANSFER_SYNTAXES, commits=None):
        self.commits = commits
        self.name, self.refuses, self.syntaxes = name, refuses, syntaxes
        (self.port,) = free_ports(1)
        self.received = []
        self.answer = self.keep
        self._entity = None

    @property
    def callers(self):
        return len(self._entity.active_associations)

    def keep(self, event):
        self.received.append(event.encoded_dataset())
        return 0

    def start(self):
        self._entity = entity(self.name.upper(), 30)
        for sop_class in {*KINDS, *ANALYSED_CLASSES, uid.CTImageStorage, VERIFICATION} - set(
            self.refuses
        ):
            self._entity.add_supported_context(sop_class, self.syntaxes)
        handlers = [*HANDLERS, (evt.EVT_C_STORE, lambda event: self.answer(event))]
        if self.commits:
            self._entity.add_supported_context(COMMITMENT)
            handlers.append((evt.EVT_N_ACTION, self.commits))
        self._entity.start_server(("127.0.0.1", self.port), block=False, evt_handlers=handlers)
        return self

    def stop(self):
        if self._entity:
            self._entity.shutdown()
            self._entity = None

    def objects(self, kind=None):
        found = (dcmread(io.BytesIO(content)) for content in list(self.received))
        return [dataset for dataset in found if kind in (None, kind_of(dataset))]

    def destination(self, **more):
        return {
            "name": self.name,
            "ae_title": self.name.upper(),
            "host": "127.0.0.1",
            "port": self.port,
            **more,
        }


def dicomweb():
    """Orthanc's settings for DICOMweb."""
    plugin = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
    if not plugin.exists():
        pytest.skip("Orthanc's DICOMweb plugin is not installed; .ci/run names its package")
    return {"Plugins": [str(plugin)], "DicomWeb": {"Enable": True}}


class Orthanc:
    def __init__(self, folder, **more):
        folder.mkdir(exist_ok=True)
        self.port, self.http = free_ports(2)
        self._folder, self._process = folder, None
        settings = {
            "StorageDirectory": str(folder),
            "DicomAet": "ORTHANC",
            "DicomPort": self.port,
            "HttpPort": self.http,
            "RemoteAccessAllowed": False,
        }
        (folder / "orthanc.json").write_text(json.dumps(settings | more))

    def start(self):
        log = self._folder / "log"
        with log.open("w") as stream:
            command = ["env", "TCP_NODELAY=1", need("Orthanc"), self._folder]
            self._process = subprocess.Popen(command, stderr=stream)
        until(lambda: "Orthanc has started" in log.read_text())
        return self

    def stop(self):
        if self._process:
            self._process.terminate()
            self._process.wait()

    def get(self, path):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{self.http}{path}") as reply:
            return reply.read()

    def post(self, path, body, method="POST"):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        request = urllib.request.Request(f"http://127.0.0.1:{self.http}{path}", body, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return reply.read()

    def signal(self, number):
        self._process.send_signal(number)

    def json(self, path):
        return json.loads(self.get(path))

    def studies(self):
        """The files, by the Patient ID and Study Instance UID that they are filed under."""
        return {
            (
                study["PatientMainDicomTags"]["PatientID"],
                study["MainDicomTags"]["StudyInstanceUID"],
            ): [
                self.get(f"/instances/{one['ID']}/file")
                for one in self.json(f"/studies/{study['ID']}/instances")
            ]
            for study in self.json("/studies?expand")
        }

    def destination(self, **more):
        return {
            "name": "orthanc",
            "ae_title": "ORTHANC",
            "host": "127.0.0.1",
            "port": self.port,
            **more,
        }
