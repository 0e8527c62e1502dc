"""Callers from other makers, and callers that misbehave."""

import struct
import zlib
from contextlib import ExitStack, suppress

import pytest
from pydicom import uid
from pynetdicom import build_context
from pynetdicom.dsutils import encode
from tests.rig import camera, wire
from tests.rig.daemon import Daemon
from tests.rig.peer import VERIFICATION, entity
from tests.rig.programs import until

from fundusd import limits

PHOTOGRAPH, FIND = uid.OphthalmicPhotography8BitImageStorage, "1.2.840.10008.5.1.4.1.2.2.1"
STORE = wire.fragment(wire.command(1, PHOTOGRAPH, "2.25.1"), command=True)


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    settings = {"listen": {"silence_seconds": 5}, "senders": [{"ae_title": "CAMERA"}]}
    daemon = Daemon(tmp_path_factory.mktemp("callers"), **settings).start()
    yield daemon
    daemon.stop()
    assert "crashed" not in daemon.log and "Traceback" not in daemon.log


def tiny():
    return encode(camera.native(camera.retina()[:8, :8], PatientName="Secret^Name"), False, True)


@pytest.mark.parametrize(
    "oddity",
    [
        {"calling": b"CAMERA".ljust(16, b"\0")},
        {"calling": b"CAMERA\0\xcc\xccleft"},
        {"calling": b"  CAMERA \0"},
        {"called": b"FUNDUSD".ljust(16, b"\0")},
        {"called": b""},
        {"called": b"R\xd6NTGEN"},
        {"version": 3},
        {"user": wire.item(0x55, b"A VERY LONG VERSION \xae\0\0")},
        {"user": wire.item(0x5F, b"unknown")},
        {"contexts": [(PHOTOGRAPH + "\0\0", wire.EXPLICIT + " \0")]},
    ],
    ids=str,
)
def test_a_request_that_bends_the_standard_is_accepted(daemon, oddity):
    request = wire.request(**{"contexts": [(PHOTOGRAPH, wire.EXPLICIT)]} | oddity)
    with wire.line(daemon.port) as line:
        assert wire.ask(line, request)[0] == wire.ACCEPTED
        assert wire.status(wire.ask(line, STORE + wire.fragment(tiny()))) == 0
        wire.ask(line, wire.RELEASE)
    assert daemon.jobs()[-1].sender == "CAMERA"


@pytest.mark.parametrize("first", ["4.100", "4.110", "4.112", "4.94", "4.205", "4.92", "9.9"])
def test_of_the_syntaxes_in_one_context_one_that_can_be_decoded_is_taken(daemon, first):
    offered = [f"1.2.840.10008.1.2.{first}", "2.25.5", wire.EXPLICIT, uid.JPEGBaseline8Bit]
    contexts = [build_context(PHOTOGRAPH, offered), build_context(PHOTOGRAPH, offered[:2])]
    contexts.append(build_context(uid.VideoPhotographicImageStorage, offered))
    link = entity("CAMERA", 30).associate("127.0.0.1", daemon.port, contexts)
    taken = [context.transfer_syntax[0] for context in link.accepted_contexts]
    link.release()
    assert taken == [wire.EXPLICIT, offered[0], offered[0]]


OPEN = wire.request([(VERIFICATION, wire.IMPLICIT), (PHOTOGRAPH, wire.EXPLICIT)])
MISDEEDS = {
    "no sender has its AE title": [wire.request(calling=b"STRANGER")],
    "did not begin with a DICOM": [b"GET / HTTP/1.1\r\n\r\n"],
    "speaks TLS": [b"\x16\3\1\0\xc8\1" + bytes(200)],
    "another version": [wire.request(version=2)],
    "past the size limit": [b"\1\0\1\0\0\0"],
    "malformed": [wire.request([(PHOTOGRAPH,)])],
    "malformed or": [OPEN.replace(b"\1\0\0\0\x30", b"\2\0\0\0\x30")],
    "out of turn": [OPEN, OPEN],
    "in the middle of its request": [OPEN[:50]],
    "does not offer it Study Root": [wire.request([(FIND, wire.IMPLICIT)]), wire.RELEASE],
    "aborted the association": [OPEN, wire.pdu(wire.ABORT, bytes(4))],
    "without releasing": [OPEN, b""],
    "was not agreed": [
        OPEN,
        wire.fragment(wire.command(0x30, VERIFICATION), command=True, context=9),
    ],
    "lacks a UID": [OPEN, wire.fragment(b"Secret^Name!" * 9, command=True)],
}


@pytest.mark.parametrize("cause", MISDEEDS)
def test_whatever_is_refused_or_aborted_is_logged_with_the_caller_and_the_cause(daemon, cause):
    source = f"127.0.1.{list(MISDEEDS).index(cause) + 1}"
    with wire.line(daemon.port, source) as line:
        for message in MISDEEDS[cause]:
            line.sendall(message)
            if message and message != OPEN[:50]:
                wire.answer(line)
    (event,) = until(lambda: [one for one in daemon.events() if one.get("address") == source])
    assert cause in event["reason"] and event["level"] == "warning" and "Secret" not in daemon.log
    if len(MISDEEDS[cause]) > 1:
        assert event["ae_title"] == "CAMERA"


def test_a_caller_that_is_silent_or_trickles_loses_its_connection_and_that_is_logged(daemon):
    def causes():
        return {
            e["address"]: e["reason"] for e in daemon.events() if "0.2." in e.get("address", "")
        }

    with ExitStack() as stack:
        _, early, idle, late = (
            stack.enter_context(wire.line(daemon.port, f"127.0.2.{n}")) for n in (1, 2, 3, 4)
        )
        early.sendall(b"\1\0\0\1\0\0")
        assert wire.ask(idle, OPEN)[0] == wire.ask(late, OPEN)[0] == wire.ACCEPTED
        late.sendall(b"\4\0\0\1\0\0")

        def trickled():
            for line in (early, late):
                with suppress(OSError):
                    line.send(b"\0")
            return len(causes()) == 4

        until(trickled, pause=0.5)
    words = [reason.split()[2] for _, reason in sorted(causes().items())]
    assert words == ["silent", "too", "silent", "too"]


def test_callers_that_never_finish_their_requests_shut_out_no_camera(daemon):
    with ExitStack() as stack:
        for _ in range(limits.WAITING_CALLERS + 20):
            stack.enter_context(wire.line(daemon.port)).sendall(OPEN[:9])
        assert daemon.send(camera.native(camera.retina()[:8, :8])) == [0]


def test_one_address_cannot_hold_every_place(serve):
    daemon = serve()
    with ExitStack() as stack:

        def call(source):
            line = stack.enter_context(wire.line(daemon.port, source))
            if (kind := wire.ask(line, OPEN)[0]) == wire.ACCEPTED:
                line.sendall(b"\4\0\0\1\0\0")
            return kind

        assert {call("127.0.0.2") for _ in range(limits.ASSOCIATIONS)} == {wire.ACCEPTED}
        assert call("127.0.0.2") == wire.REJECTED
        assert [call("127.0.0.3") for _ in range(3)] == [*[wire.ACCEPTED] * 2, wire.REJECTED]
        assert daemon.send(camera.native(camera.retina()[:8, :8])) == [0]
    assert daemon.log.count("too many associations") == 2


def test_a_caller_that_begins_data_sets_without_end_is_cut_off_and_leaves_no_file(daemon):
    with wire.line(daemon.port) as line:
        wire.ask(line, wire.request([(PHOTOGRAPH, wire.EXPLICIT)]))
        assert wire.ask(line, STORE * 50)[:1] in (b"", bytes([wire.ABORT]))
    until(lambda: not daemon.arriving())


SEQUENCE = struct.pack("<HH2sHI", 0x40, 0x555, b"SQ", 0, 2**32 - 1)


@pytest.mark.parametrize(
    ("tail", "cause"),
    [
        (SEQUENCE + b"\xfe\xff\0\xe0\0\0\0\0" * 400_000, "30,000 items"),
        (SEQUENCE + bytes(8) * 400_000, "30,000 items"),
        (b"\x41\0\0\x10SH\0\0" * 2_000_000, "300,000 attributes"),
    ],
    ids=["items", "zeros", "attributes"],
)
def test_a_small_deflated_header_that_would_fill_the_memory_gets_a700(daemon, tail, cause):
    before, head = daemon.peak_megabytes()[1], tiny().partition(b"\xe0\x7f\x10\0")[0]
    deflated = zlib.compress(head + tail, wbits=-15)
    with wire.line(daemon.port) as line:
        wire.ask(line, wire.request([(PHOTOGRAPH, uid.DeflatedExplicitVRLittleEndian)]))
        reply = wire.ask(line, STORE + wire.fragment(deflated))
    assert wire.status(reply) == 0xA700 and cause.encode() in reply
    assert daemon.peak_megabytes()[1] < before + 80
