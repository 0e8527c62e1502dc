import pytest
from pydicom import uid
from tests.rig import camera
from tests.rig.pacs import Pacs
from tests.rig.programs import until

from fundusd.config import Settings
from fundusd.store.routing import destinations_for

EVERYTHING = ["report", "mask", "overlay", "preview", "original"]


def test_each_site_gets_its_own_patients_and_nobody_elses_also_on_replay(running, serve):
    north, south = running(Pacs("north")), running(Pacs("south"))
    daemon = serve(
        senders=[{"ae_title": "CAM_N"}, {"ae_title": "CAM_S"}, {"ae_title": "CAM_X"}],
        destinations=[
            north.destination(senders=["CAM_N"], send=EVERYTHING),
            south.destination(senders=["CAM_S"]),
        ],
    )
    for site in "NSX":
        assert daemon.send(camera.photograph(PatientID=site), ae_title=f"CAM_{site}") == [0]
    assert daemon.send(camera.photograph(), ae_title="STRANGER") == [None]
    daemon.settled()
    daemon.command("replay", "--state", "done")
    daemon.command("replay", "--state", "done", "--resend")
    assert [dataset.PatientID for dataset in north.objects()] == ["N"] * 14
    assert [dataset.PatientID for dataset in south.objects()] == ["S"] * 12
    unrouted = daemon.command("queue", "list", "--state", "unrouted").stdout.splitlines()[1:]
    assert len(unrouted) == 1 and "CAM_X" in unrouted[0] and "no destination" in unrouted[0]


def test_an_original_goes_unchanged_analysed_or_not_and_never_back(pacs, serve):
    daemon = serve(destinations=[pacs.destination(send=["original"])])
    daemon.send(camera.photograph(SOPClassUID=uid.CTImageStorage))
    daemon.send(camera.photograph(), ae_title="PACS")
    scan, _ = daemon.settled()
    assert pacs.received == [(daemon.spool.root / scan.file).read_bytes()]


def test_what_waits_is_held_when_the_settings_no_longer_allow_it(running, serve):
    pacs, gone = Pacs(), Pacs("gone")
    daemon = serve(destinations=[pacs.destination(senders="all"), gone.destination(senders="all")])
    daemon.send(camera.photograph())
    until(lambda: daemon.jobs("done"))
    daemon.stop()
    daemon.configure(destinations=[running(pacs).destination(senders=["OTHER"])])
    (job,) = daemon.start().settled()
    assert {d.state for d in job.deliveries} == {"held"} and not pacs.received


@pytest.mark.parametrize(
    ("match", "sender", "routed"),
    [
        ({}, "A", True),
        ({"StationName": "OCT*"}, "A", True),
        ({"StationName": "OCT*"}, "B", False),
        ({"StationName": ["X", "OCT[?]"]}, "A", True),
        ({"StationName": "OCT*", "Modality": "CT"}, "A", False),
        ({"ImageType": "PRIMARY"}, "A", True),
        ({"0008,1010": "OCT*"}, "A", True),
        ({"InstitutionName": "*"}, "A", False),
        ({"AccessionNumber": "*"}, "A", False),
    ],
)
def test_rules_only_narrow_and_a_missing_attribute_never_matches(match, sender, routed):
    settings = Settings(destinations=[Pacs().destination(senders=["A"], match=match)])
    header = camera.photograph(StationName="OCT[1]")
    assert bool(list(destinations_for(settings, sender, header))) == routed
