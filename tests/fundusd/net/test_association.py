from tests.rig import camera
from tests.rig.programs import until

from fundusd.config import Destination
from fundusd.deliver.cstore import Form, connect


def test_an_association_thread_that_pauses_late_does_not_take_the_answer(pacs, tmp_path):
    file, taken = camera.save(camera.photograph(), tmp_path / "photograph.dcm"), []
    form, peer = Form.of(file, "original"), Destination(**pacs.destination(timeout_seconds=5))
    with connect("FUNDUSD", peer, [form]) as link:
        messages = link.association.dimse

        def look_as_a_late_thread_would(_):
            until(messages.msg_queue.qsize)
            taken.append(messages.get_msg(block=False))

        send = messages.send_msg
        messages.send_msg = lambda *message: look_as_a_late_thread_would(send(*message))
        assert link.store(file, form) == ("sent", None)
    assert taken == [(None, None)]
