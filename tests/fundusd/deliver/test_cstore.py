"""What other makers' archives answer to C-STORE, and the syntaxes that they take."""

import io
import threading

import numpy as np
import pytest
from pydicom import dcmread, uid
from pynetdicom import evt
from pynetdicom.dimse_primitives import N_EVENT_REPORT
from tests.rig import camera
from tests.rig.pacs import Pacs
from tests.rig.peer import COMMITMENT
from tests.rig.programs import run, until

from fundusd.config import Destination
from fundusd.deliver.cstore import PLAIN_SYNTAXES, Form, connect
from fundusd.objects.encoding import item

NAME = b"M\xfcller^J\xf6rg "
"""Latin-1, in a file that says UTF-8."""


def send(pacs, file, kind):
    form = Form.of(file, kind)
    with connect("FUNDUSD", Destination(**pacs.destination()), [form]) as link:
        return link.store(file, form)[0] if link.accepts(form) else None


def test_a_warning_is_sent_and_a_duplicate_original_needs_a_person(pacs, tmp_path):
    """The statuses are those of PS3.7 annex C and PS3.4 table B.2-1."""
    file = camera.save(camera.native(camera.retina()[:8, :8]), tmp_path / "file")
    forms = Form.of(file, "report"), Form.of(file, "original")
    with connect("FUNDUSD", Destination(**pacs.destination()), forms) as link:
        for status, states in {
            **dict.fromkeys((0x0001, 0x0107, 0x0116, 0xB000, 0xB001, 0xBFFF), ("sent", "sent")),
            0x0111: ("sent", "refused"),
            0x0110: ("pending", "pending"),
            0xA701: ("pending", "pending"),
            0xC123: ("refused", "refused"),
        }.items():
            pacs.answer = lambda _, status=status: status
            assert tuple(link.store(file, form)[0] for form in forms) == states, hex(status)


@pytest.mark.parametrize("taken", PLAIN_SYNTAXES)
@pytest.mark.parametrize("written", ["+te", "+ti", "+tb", "+td"])
def test_an_original_is_converted_between_the_plain_syntaxes_and_keeps_every_value(
    running, tmp_path, written, taken
):
    samples = camera.retina()[::40, ::40].astype("<u2") * 15
    inner = item(PatientName=NAME, ReferencedFrameNumber=3, XCoordinatesCenterPixelViewAngle=1.5)
    source = camera.native(
        samples, SpecificCharacterSet="ISO_IR 192", PatientName=NAME, SourceImageSequence=[inner]
    )
    source.add_new("LargestImagePixelValue", "US", 3825)
    source.private_block(9, "CAMERA", create=True).add_new(1, "OB", b"\1\2\3\4")
    run("dcmconv", written, camera.save(source, tmp_path / "plain"), file := tmp_path / "file")
    pacs = running(Pacs(syntaxes=[taken]))
    assert send(pacs, file, "original") == "sent"

    (got,) = pacs.objects()
    assert got.file_meta.TransferSyntaxUID == taken and pacs.received[0].count(NAME) == 2
    assert np.array_equal(got.pixel_array, samples) and got.LargestImagePixelValue == 3825
    assert got[0x00091001].value == b"\1\2\3\4" and got.keys() == dcmread(file).keys()
    assert got.SourceImageSequence[0].XCoordinatesCenterPixelViewAngle == 1.5
    run("dcmdump", camera.save(pacs.received[0], tmp_path / "got"))


def test_a_compressed_original_is_never_decoded_for_an_archive(running, tmp_path):
    pacs, file = running(Pacs(syntaxes=PLAIN_SYNTAXES)), tmp_path / "file"
    assert send(pacs, camera.save(camera.photograph(), file), "original") is None


def test_a_report_that_comes_during_a_large_original_is_answered_after_it(running, tmp_path):
    """PS3.8 E.1: no fragment of one message is sent among those of another."""
    pacs, file = running(Pacs(commits=lambda _: (0, None))), tmp_path / "file"
    form, heard, kinds = Form.of(camera.save(camera.native(), file), "original"), [], []
    handlers = [(evt.EVT_N_EVENT_REPORT, lambda event: (heard.append(event) or 0, None))]
    forms = form, Form(uid.UID(COMMITMENT))
    with connect("FUNDUSD", Destination(**pacs.destination()), forms, handlers) as link:
        (theirs,), ours = pacs._entity.active_associations, link.association
        (context,) = (
            c
            for c in ours.accepted_contexts
            if c.abstract_syntax == COMMITMENT and c.transfer_syntax[0].is_implicit_VR
        )
        report, queue, answered = N_EVENT_REPORT(), ours.dul.send_pdu, threading.Event()
        report.MessageID = report.EventTypeID = 1
        report.AffectedSOPClassUID, report.AffectedSOPInstanceUID = COMMITMENT, COMMITMENT + ".1"
        report.EventInformation = io.BytesIO(b"\x08\0\x95\x11\4\0\0\0001.23")

        def report_after_the_third(fragment):
            kinds.append(fragment.presentation_data_value_list[0][1][0])
            queue(fragment)
            if threading.current_thread() is not threading.main_thread():
                answered.set()
            elif len(kinds) == 3:
                theirs.dimse.send_msg(report, context.context_id)
                until(lambda: heard)
                answered.wait(1)

        ours.dul.send_pdu = report_after_the_third
        assert link.store(file, form) == ("sent", None) and answered.wait(30)
        ours.dul.send_pdu = queue
    assert kinds == [3, *[0] * (len(kinds) - 3), 2, 3]
    assert pacs.objects()[0].PixelData == camera.retina().tobytes()
