"""pynetdicom, set up the same way for every connection.

It has no setting for how it reads a socket or encodes a command, so those are replaced here. The
version is pinned, and the tests over real sockets cover each replacement.
"""

import socket
from typing import Any

from pynetdicom import AE, _config, dimse_messages, evt, pdu
from pynetdicom.dimse_primitives import C_STORE

from fundusd.limits import PDU_BYTES
from fundusd.logs import log
from fundusd.net.repeats import decode_command, encode_command, encode_meta, encode_success
from fundusd.net.waiting import wait_for_events
from fundusd.privacy import describe

_LARGEST_PDU = 16 * PDU_BYTES
"""Some peers overrun the size that was agreed."""
_INVALID_PDU = "Evt19"
"""The event of PS3.8's state table on which an association is aborted."""


def make_entity(ae_title: str, timeout: float) -> AE:
    _config.LOG_HANDLER_LEVEL = "none"
    _config.STORE_SEND_CHUNKED_DATASET = True
    vars(dimse_messages).update(
        encode=encode_command,
        decode=decode_command,
        create_file_meta=encode_meta,
        write_file_meta_info=lambda file, encoded: file.write(encoded),
    )
    pdu.P_DATA_TF.decode = _decode_in_place  # type: ignore[method-assign]
    entity = AE(ae_title)
    entity.maximum_pdu_size = PDU_BYTES
    entity.connection_timeout = entity.acse_timeout = min(timeout, 10)
    entity.dimse_timeout = entity.network_timeout = timeout
    return entity


def _decode_in_place(self: pdu.PDU, bytestream: Any) -> None:
    """Each slice of plain bytes would copy a part of the photograph."""
    pdu.PDU.decode(self, memoryview(bytestream))  # type: ignore[arg-type]


def _tune(event: evt.Event) -> None:
    association = event.assoc
    transport: Any = association.dul.socket
    line: socket.socket = transport.socket
    line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    line.settimeout(association.network_timeout)

    def read(size: int) -> bytearray:
        message: Any = association.dimse.message
        in_memory = message.encoded_command_set.tell() + message.data_set.tell() if message else 0
        if max(size, in_memory) > _LARGEST_PDU:
            raise OSError("a message is past the size limit")
        data, filled = bytearray(size), 0
        with memoryview(data) as view:
            while filled < size and (count := line.recv_into(view[filled:])):
                filled += count
        del data[filled:]
        return data

    transport.recv = read
    _abort_on_bad_commands(association)
    _answer_quickly(association)
    wait_for_events(association)


def _abort_on_bad_commands(association: Any) -> None:
    """pynetdicom's thread would die of some, and for others it would leave the caller waiting."""
    receive, serve = association.dimse.receive_primitive, association._serve_request

    def abort(**details: str) -> None:
        log.warning("peer cut off", reason="its command lacks a UID or a number", **details)
        association.dul.event_queue.put(_INVALID_PDU)

    def receive_or_abort(primitive: Any) -> None:
        try:
            receive(primitive)
        except Exception as error:
            abort(**describe(error))

    def serve_or_abort(request: Any, context_id: int) -> None:
        if association.is_acceptor and not request.is_valid_request:
            abort()
        else:
            serve(request, context_id)

    association.dimse.receive_primitive = receive_or_abort
    association._serve_request = serve_or_abort


def _answer_quickly(association: Any) -> None:
    """Skip building a data set for the one answer that is nearly always given."""
    send = association.dimse.send_msg

    def send_quickly(primitive: Any, context_id: int) -> None:
        if not (isinstance(primitive, C_STORE) and primitive.Status == 0):
            send(primitive, context_id)
            return
        message: Any = dimse_messages.DIMSEMessage()
        message.command_set = encode_success(primitive)
        for piece in message.encode_msg(context_id, association.dimse.maximum_pdu_size):
            association.dul.send_pdu(piece)

    association.dimse.send_msg = send_quickly


TUNING = evt.EVT_CONN_OPEN, _tune
