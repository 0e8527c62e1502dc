"""A file's way from the socket to the disk."""

import random
from io import BytesIO

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import Dataset
from pydicom.filewriter import write_file_meta_info
from pynetdicom import _config, dsutils, evt
from pynetdicom.dimse_messages import C_STORE_RSP
from pynetdicom.dimse_primitives import C_STORE
from tests.rig import camera
from tests.rig.programs import small_disk, until
from xxhash import xxh3_128

from fundusd.net.association import TUNING, make_entity
from fundusd.net.repeats import decode_command, encode_command, encode_meta, encode_success
from fundusd.net.waiting import store_on_arrival
from fundusd.receive.arrival import Arrival


@settings(max_examples=20)
@given(st.lists(st.sampled_from([1, 200, 2**17, 2**20, 2**20 + 1]), min_size=1), st.booleans())
def test_every_byte_is_in_the_file_before_it_is_synced(tmp_path_factory, sizes, may_wait):
    pieces = [random.Random(number).randbytes(size) for number, size in enumerate(sizes)]
    arrival = Arrival(tmp_path_factory.mktemp("incoming"), lambda: True, may_wait=may_wait)
    for piece in pieces:
        arrival.write(piece)
    arrival.flow()
    whole = xxh3_128(b"".join(pieces)).digest()
    assert xxh3_128(arrival.path.read_bytes()).digest() == arrival.digest.digest() == whole
    arrival.discard()


@pytest.mark.parametrize("pieces", [9, 40], ids=["in the last bytes", "midway"])
def test_a_disk_that_fills_gives_a_refusal_and_no_file(tmp_path, pieces):
    with small_disk(tmp_path / "disk", 1) as disk:
        (disk / "other").write_bytes(bytes(2**19))
        arrival = Arrival(disk, lambda: True, may_wait=True)
        for _ in range(pieces):
            arrival.write(bytes(2**16))
        arrival.flow()
        assert arrival.refusal == "No space left on device"
        assert not arrival.path.exists()


def test_an_answer_that_cannot_be_sent_ends_the_association_and_its_threads(tmp_path, monkeypatch):
    def store(event):
        threads.extend([event.assoc.dul, event.assoc])
        event.assoc.dimse.send_msg = None
        return 0

    monkeypatch.setattr(_config, "STORE_RECV_CHUNKED_DATASET", True)
    threads, entity, dataset = [], make_entity("FUNDUSD", 60), camera.photograph()
    entity.add_supported_context(dataset.SOPClassUID, dataset.file_meta.TransferSyntaxUID)
    handlers = [
        TUNING,
        (evt.EVT_CONN_OPEN, lambda event: store_on_arrival(event.assoc)),
        (evt.EVT_C_STORE, store),
    ]
    server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers)
    try:
        file = camera.save(dataset, tmp_path / "photograph.dcm")
        assert camera.store(server.server_address[1], file, timeout=5) == [None]
        assert until(lambda: threads and not any(one.is_alive() for one in threads), 5)
    finally:
        server.shutdown()


UIDS = st.from_regex(r"[12](\.[1-9][0-9]{0,8}){1,6}", fullmatch=True)


@pytest.mark.filterwarnings("ignore:Expected implicit VR")
@given(UIDS, UIDS, st.integers(0, 65535), st.integers(0, 3))
def test_remembered_elements_give_the_bytes_that_pydicom_gives(one, other, number, offenders):
    command = Dataset()
    command.AffectedSOPClassUID, command.AffectedSOPInstanceUID = one, other
    command.Status, command.ErrorComment, command.Priority = number, f"no {number}", None
    command.OffendingElement = [0x00100010 + step for step in range(offenders)]
    assert encode_command(command, True, True) == dsutils.encode(command, True, True)
    for implicit in (True, False):
        sent = BytesIO(dsutils.encode(command, implicit, True))
        assert list(decode_command(sent)) == list(dsutils.decode(sent, True, True))
    uids = {"sop_class_uid": one, "sop_instance_uid": other, "transfer_syntax": one + ".1"}
    write_file_meta_info(theirs := BytesIO(), dsutils.create_file_meta(**uids))
    assert encode_meta(**uids) == theirs.getvalue()


@given(UIDS, UIDS, st.integers(0, 65535))
def test_the_quick_success_is_the_one_that_pynetdicom_builds(one, other, number):
    answer, message = C_STORE(), C_STORE_RSP()
    answer.AffectedSOPClassUID, answer.AffectedSOPInstanceUID = one, other
    answer.MessageIDBeingRespondedTo, answer.Status = number, 0
    message.primitive_to_message(answer)
    assert encode_success(answer) == dsutils.encode(message.command_set, True, True)
