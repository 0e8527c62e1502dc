import threading

from pynetdicom import build_context, build_role
from tests.rig import camera
from tests.rig.daemon import Daemon
from tests.rig.pacs import Orthanc, Pacs
from tests.rig.peer import COMMITMENT, HANDLERS, entity
from tests.rig.programs import until

from fundusd.objects.encoding import item

INSTANCE = "1.2.840.10008.1.20.1.1"


def test_orthanc_commits_on_an_association_of_its_own_and_still_may_not_send(running, tmp_path):
    daemon = Daemon(tmp_path)
    orthanc = running(
        Orthanc(tmp_path / "orthanc", DicomModalities={"f": ["FUNDUSD", "127.0.0.1", daemon.port]})
    )
    daemon.configure(
        senders=[{"ae_title": "CAMERA"}], destinations=[orthanc.destination(commit=True)]
    )
    running(daemon).send(camera.photograph())
    assert [d.state for d in daemon.settled()[0].deliveries] == ["committed"] * 4
    assert daemon.send(camera.photograph(), ae_title="ORTHANC") == [0x0124]
    assert len(daemon.jobs()) == 1 and not daemon.stray_files()


def test_a_commitment_that_fails_or_never_comes_has_the_object_sent_again(running, serve):
    requests = []

    def answer(event):
        asked = event.action_information
        requests.append(asked)
        objects = list(asked.ReferencedSOPSequence)
        report = item(TransactionUID=asked.TransactionUID, ReferencedSOPSequence=objects)
        if len(requests) == 2:
            objects[0].FailureReason = 0x0112
            report = item(TransactionUID=asked.TransactionUID, FailedSOPSequence=objects)
        if len(requests) > 1:
            arguments = report, len(requests) % 2 or 2, COMMITMENT, INSTANCE
            threading.Timer(0.1, event.assoc.send_n_event_report, arguments).start()
        return 0, None

    pacs = running(Pacs(commits=answer))
    daemon = serve(destinations=[pacs.destination(send=["report"], commit=True, commit_seconds=1)])
    daemon.send(camera.photograph())
    until(lambda: daemon.jobs("committed"))
    sent = [report.SOPInstanceUID for report in pacs.objects()]
    assert len(sent) == 3 and len(set(sent)) == 1
    history = daemon.command("queue", "show", "1").stdout
    assert "commitment never came" in history and "commitment failed with 0112" in history


def test_no_camera_is_offered_commitment_and_check_names_a_pacs_that_gives_none(serve, pacs):
    daemon = serve(destinations=[pacs.destination(commit=True)])
    contexts = [build_context(COMMITMENT)]
    for roles in ([], [build_role(COMMITMENT, scu_role=True)]):
        link = entity("CAMERA", 10).associate("127.0.0.1", daemon.port, contexts, ext_neg=roles)
        assert link.rejected_contexts and not link.accepted_contexts
    assert "does not accept storage commitment" in daemon.command("check", status=1).stdout


def test_a_pacs_that_calls_back_is_granted_the_scps_role_in_so_many_words(serve, pacs):
    """dcm4che's `Association.checkIsSCP` refuses to report unless the answer names the role."""
    daemon = serve(destinations=[pacs.destination(commit=True)])
    for also_scu in (False, True):
        role = build_role(COMMITMENT, scu_role=also_scu, scp_role=True)
        contexts = [build_context(COMMITMENT)]
        link = entity("PACS", 30).associate(
            "127.0.0.1", daemon.port, contexts, ext_neg=[role], evt_handlers=HANDLERS
        )
        granted = link.acceptor.role_selection[COMMITMENT]
        assert (granted.scu_role, granted.scp_role) == (False, True)
        report = item(TransactionUID="2.25.1", ReferencedSOPSequence=[])
        assert link.send_n_event_report(report, 1, COMMITMENT, INSTANCE)[0].Status == 0
        link.release()
