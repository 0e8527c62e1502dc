"""`fetch` from a PACS that cuts its answers, or fails to send some series."""

from fnmatch import fnmatchcase

import pytest
from pynetdicom import evt
from tests.rig import camera
from tests.rig.daemon import Daemon
from tests.rig.pacs import Orthanc
from tests.rig.peer import HANDLERS, VERIFICATION, entity

from fundusd.admin.retrieve import FIND, MOVE, Archive
from fundusd.config import Source
from fundusd.deliver.cstore import connect
from fundusd.objects.encoding import item
from fundusd.store.selection import day

DAY = "20200229"


def photograph(study, series, instance):
    return camera.native(
        camera.retina()[:8, :8],
        StudyDate=DAY,
        StudyTime={1: "", 2: "1200"}.get(study, "120000"),
        PatientID=f"P{study}",
        Modality=["OP", "XC", "SC"][series - 1] if study == 3 else "OP",
        StudyInstanceUID=f"2.25.{study}",
        SeriesInstanceUID=f"2.25.{study}.{series}",
        SOPInstanceUID=f"2.25.{study}.{series}.{instance}",
    )


def test_orthanc_with_a_limit_gives_all_and_a_series_that_fails_holds_up_no_other(
    running, tmp_path
):
    daemon = Daemon(tmp_path)
    orthanc = running(
        Orthanc(
            tmp_path / "orthanc",
            DicomModalities={"f": ["FUNDUSD", "127.0.0.1", daemon.port]},
            LimitFindResults=2,
            LimitFindInstances=2,
        )
    )
    stored = [
        photograph(*numbers) for numbers in ((1, 1, 1), (2, 1, 1), (3, 1, 1), (3, 2, 1), (5, 1, 1))
    ]
    stored += [photograph(4, series, 1) for series in (1, 2, 3)]
    stored += [photograph(3, 3, instance) for instance in (1, 2, 20)]
    camera.store(orthanc.port, *map(daemon.file, stored))
    orthanc.stop()
    for file in (tmp_path / "orthanc").glob("*/*/*"):
        if b"2.25.3.1.1" in file.read_bytes():
            file.unlink()
    daemon.configure(sources=[running(orthanc).destination()])

    done = running(daemon).command("fetch", "--since", DAY, "--until", DAY, status=1)
    assert "10 fetched" in done.stderr and "1 did not arrive" in done.stderr
    assert "searching" not in done.stderr and "every study" not in done.stderr
    assert "Study 2.25.3: the PACS answered" in done.stderr
    assert len({job.sop_instance_uid for job in daemon.jobs()} - {"2.25.3.1.1"}) == 10


@pytest.mark.parametrize(("limit", "gives_some"), [(2, True), (2, False), (0, False)])
def test_a_pacs_that_matches_only_as_the_standard_says_gives_all_too(limit, gives_some):
    """It follows PS3.4 C.2.2.2: a range of times includes its ends, and an ID may be a pattern."""
    times = ("000000", "A"), ("115959.5", "A"), ("235959", "B"), *(("120000", p) for p in "xy7")
    studies = [
        item(StudyInstanceUID=f"2.25.{n}", StudyDate=DAY, StudyTime=time, PatientID=patient)
        for n, (time, patient) in enumerate(times)
    ]

    def find(event):
        query = event.identifier
        first, last = (query.get("StudyTime") or "-").split("-")
        found = [
            one
            for one in studies
            if first <= one.StudyTime <= (last or "3")
            and fnmatchcase(one.PatientID, query.PatientID or "*")
        ]
        cut = len(found) > limit or not limit
        yield from ((0xFF00, one) for one in found[: limit if gives_some or not cut else 0])
        yield 0xA700 * cut, None

    pacs = entity("PACS", 30)
    for sop_class in (VERIFICATION, FIND.sop_class, MOVE.sop_class):
        pacs.add_supported_context(sop_class)
    server = pacs.start_server(
        ("127.0.0.1", 0), False, evt_handlers=[*HANDLERS, (evt.EVT_C_FIND, find)]
    )
    source = Source(name="pacs", ae_title="PACS", host="127.0.0.1", port=server.server_address[1])
    try:
        with connect("FUNDUSD", source, [FIND, MOVE]) as link:
            archive = Archive(link, "FUNDUSD")
            found = archive.studies(day(DAY))
    finally:
        pacs.shutdown()
    assert len(found) == (len(studies) if limit else 0)
    trouble = "the PACS does not list every study, however it is asked"
    assert archive.take_troubles() == ([] if limit else [trouble])
