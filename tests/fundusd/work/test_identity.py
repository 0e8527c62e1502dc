"""One picture has one patient, whatever its UID; and a copy goes only where it is new."""

import io
import json

import numpy as np
import pytest
from pydicom import dcmread, uid
from tests.rig import camera
from tests.rig.daemon import Daemon
from tests.rig.offline import Offline, destination
from tests.rig.pacs import Orthanc, kind_of
from tests.rig.programs import records, until

from fundus_db import actions
from fundus_db.states import states_of

BOTH = ["report", "original"]


def went(job):
    return sorted((d.destination, d.kind, d.state) for d in job.deliveries)


def test_orthanc_moves_a_study_to_another_patient_with_new_uids_and_then_keeping_them(
    running, tmp_path
):
    daemon = Daemon(tmp_path)
    known = {"fundusd": ["FUNDUSD", "127.0.0.1", daemon.port]}
    orthanc = running(Orthanc(tmp_path / "orthanc", DicomModalities=known))
    daemon.configure(destinations=[orthanc.destination(send=["report"])])
    running(daemon)

    def forward(instance):
        orthanc.post("/modalities/fundusd/store", [instance])
        return daemon.settled()

    def move(instance, patient, **more):
        change = {"Replace": {"PatientID": patient}, "Force": True, **more}
        return json.loads(
            orthanc.post("/instances", orthanc.post(f"/instances/{instance}/modify", change))
        )["ID"]

    camera.store(orthanc.port, daemon.file(camera.photograph(PatientID="WRONG")))
    (first,) = orthanc.json("/instances")
    forward(first)
    old, new = forward(second := move(first, "RIGHT"))
    assert old.sop_instance_uid != new.sop_instance_uid
    assert (states_of(old), states_of(new)) == ({"done", "sent"}, {"done", "sent", "corrected"})
    assert "the same pixels as job 1" in daemon.command("queue", "list").stdout
    daemon.command("queue", "confirm", new.id)
    (listed,) = records(daemon.command("queue", "list", "--state", "withdraw", "--format", "jsonl"))
    (wrong_study,) = (files for key, files in orthanc.studies().items() if key[0] == "WRONG")
    wrong = [dcmread(io.BytesIO(file)) for file in wrong_study]
    assert [d["sop_instance_uid"] for d in listed["deliveries"]] == [
        one.SOPInstanceUID for one in wrong if kind_of(one) == "report"
    ]
    assert not daemon.jobs("corrected")

    uids = ["StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"]
    _, middle, last = forward(move(second, "THIRD", Keep=uids))
    assert middle.corrected_by == last.id and not last.same_pixels_as


def test_a_deliberate_copy_is_dismissed_and_blank_frames_raise_no_question(tmp_path):
    site, black = Offline(tmp_path), np.zeros((64, 64, 3), np.uint8)
    site.take(*(camera.native(black, PatientID=name) for name in "AB"))
    first = camera.compressed(camera.jpeg(), PatientID="A")
    twice = camera.compressed(camera.jpeg(), PatientID="A", StudyInstanceUID=first.StudyInstanceUID)
    site.take(first, twice)
    assert not site.jobs("corrected")
    site.take(camera.compressed(camera.jpeg(), fragments=3, table=False, PatientID="TEACHING"))
    assert [(job.id, job.same_pixels_as) for job in site.jobs("corrected")] == [(5, 4)]
    assert actions.dismiss(site.database, 5) and not site.jobs("corrected", "withdraw", "cancelled")


def test_the_same_pixels_are_known_again_after_a_prune(tmp_path):
    site = Offline(tmp_path, destinations=[destination(send=BOTH)])
    (old,) = site.take(camera.native(PatientID="WRONG"))
    site.command("queue", "prune", old.id)
    (new,) = site.take(camera.native(PatientID="RIGHT"))
    assert actions.confirm(site.database, new.id)
    (old,) = site.jobs("withdraw")
    assert [d.withdraw for d in old.deliveries] == [True, True] and old.patient_id == ""


def test_a_uid_that_holds_the_corrected_photograph_is_not_listed_for_deletion(tmp_path):
    site, first = Offline(tmp_path, destinations=[destination(send=BOTH)]), camera.photograph()
    site.take(first)
    old, new = site.take(camera.photograph(**camera.same_uids(first), PatientID="RIGHT"))
    assert {d.kind: d.withdraw for d in old.deliveries} == {"original": False, "report": True}
    assert went(new) == [("pacs", "original", "sent"), ("pacs", "report", "sent")]


@pytest.mark.parametrize(
    "first",
    [{"ImageType": ["ORIGINAL", "PRIMARY", "", "REDFREE"]}, {"SOPClassUID": uid.CTImageStorage}],
)
def test_another_patients_photograph_under_the_uid_of_a_skipped_picture_is_held(tmp_path, first):
    site = Offline(tmp_path, destinations=[destination(send=BOTH)])
    first = camera.native(camera.another_picture(), **first)
    site.take(first)
    _, other = site.take(camera.photograph(**camera.same_uids(first), PatientID="OTHER"))
    assert went(other) == [("pacs", "original", "held"), ("pacs", "report", "held")]


def test_another_patients_photograph_under_the_uid_of_an_unreadable_one_is_held(pacs, serve):
    daemon = serve(destinations=[pacs.destination(send=["report"])])
    broken = camera.compressed(camera.jpeg()[:9000])
    daemon.send(broken, camera.photograph(**camera.same_uids(broken), PatientID="OTHER"))
    assert [states_of(job) for job in daemon.settled()] == [{"failed"}, {"done", "held"}]


def test_a_new_name_or_birth_date_is_a_correction_and_a_new_spelling_of_it_is_not(tmp_path):
    site, first = Offline(tmp_path), camera.photograph(PatientName="Roe^Jo")
    same = camera.same_uids(first)
    later = [
        {"PatientName": "ROE^JO^^"},
        {"PatientName": "Doe^Jo"},
        {"PatientName": "Doe^Jo", "PatientBirthDate": "19470312"},
    ]
    found = site.take(first, *(camera.photograph(**same, **one) for one in later))
    assert [(job.state, job.corrected_by) for job in found] == [
        ("done", 3),
        ("skipped", 3),
        ("done", 4),
        ("done", None),
    ]


def test_a_second_site_gets_the_results_by_its_own_routing_and_a_shared_centre_only_once(tmp_path):
    places = [destination(name, senders=[name.upper() + "CAM"], send=BOTH) for name in "ns"]
    site = Offline(tmp_path, destinations=[*places, destination("centre")])
    site.take(photograph := camera.photograph(), sender="NCAM")
    site.take(photograph, photograph, sender="SCAM")
    north, south, third = site.take(photograph, sender="ELSEWHERE")
    assert [place for place, *_ in went(north)] == ["centre", "n", "n"]
    assert went(south) == [("s", "original", "sent"), ("s", "report", "sent")]
    assert (third.reason, third.deliveries) == ("a copy of job 1", [])


@pytest.mark.parametrize(
    ("attributes", "new_uid"),
    [({}, False), ({}, True), ({"SOPClassUID": uid.CTImageStorage}, False)],
)
def test_what_a_pacs_stamps_and_sends_back_is_not_forwarded_again(tmp_path, attributes, new_uid):
    site = Offline(tmp_path, destinations=[destination(send=["original"])])
    site.take(photograph := camera.photograph(**attributes))
    stamp = {"StationName": "STAMPED"} | ({"SOPInstanceUID": "1.2.3"} if new_uid else {})
    sent, back = site.take(camera.changed(photograph, **stamp), sender="ROUTER")
    assert (len(sent.deliveries), back.deliveries) == (1, [])


def test_work_for_a_renamed_destination_goes_by_todays_routing_or_stays_with_a_reason(
    pacs, running, tmp_path
):
    site = Offline(tmp_path, destinations=[destination("old")])
    site.receive(camera.photograph(), camera.photograph(PatientID="")).work()
    site.configure(destinations=[pacs.destination(send=["report"], senders=["NOBODY"])])
    running(site)
    assert "send them nowhere" in site.command("queue", "retry", 1, 2, status=1).stderr
    assert [went(job) for job in site.jobs()] == [[("old", "report", "held")]] * 2
    site.stop()
    site.configure(destinations=[pacs.destination(send=["report"])])
    site.start().command("queue", "retry", 1, 2)
    rerouted = [("old", "report", "cancelled"), ("pacs", "report", "sent")]
    assert [went(job) for job in site.settled()] == [rerouted] * 2 and len(pacs.received) == 2
    until(lambda: '"did": "queue retry 1 2"' in site.log)
