"""pynetdicom, set up the same way for every connection.

This is the only module that touches its private names. Each use guards against bad input or a
slow machine, has a test over real sockets, and is why pynetdicom's version is pinned.
"""

import socket
import threading
from collections.abc import Callable
from typing import Any

from pynetdicom import AE, _config, dimse_messages, evt

from fundusd.limits import PDU_BYTES
from fundusd.logs import log
from fundusd.privacy import describe

_LARGEST_PDU = 16 * PDU_BYTES
"""Some peers overrun the size that was agreed."""
_INVALID_PDU = "Evt19"
"""The event of PS3.8's state table on which an association is aborted."""


def make_entity(ae_title: str, timeout: float) -> AE:
    """Return an application entity. Give each of its associations the handler `GUARDS`."""
    _config.LOG_HANDLER_LEVEL = "none"
    _config.STORE_SEND_CHUNKED_DATASET = True
    entity = AE(ae_title)
    entity.maximum_pdu_size = PDU_BYTES
    entity.connection_timeout = entity.acse_timeout = min(timeout, 10)
    entity.dimse_timeout = entity.network_timeout = timeout
    return entity


def receive_into(open_file: Callable[[threading.Thread], object]) -> None:
    """Accept C-STORE of any class, and write each data set to `open_file(association)`.

    This holds for the whole process. pynetdicom's own temporary file would put patients' data in
    /tmp, and break the connection when the disk is full.
    """

    def temporary_file(**_: Any) -> object:
        reader: Any = threading.current_thread()
        return open_file(reader.assoc)

    _config.UNRESTRICTED_STORAGE_SERVICE = _config.STORE_RECV_CHUNKED_DATASET = True
    vars(dimse_messages)["NamedTemporaryFile"] = temporary_file


def _guard(event: evt.Event) -> None:
    association: Any = event.assoc
    connection: socket.socket = association.dul.socket.socket
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.settimeout(association.network_timeout)
    _cap_reads(association, connection)
    _guard_requests(association)
    _keep_answers_for_the_asker(association)


def _cap_reads(association: Any, connection: socket.socket) -> None:
    """pynetdicom would read a message of any size into memory, 4 kB at a time."""

    def read(size: int) -> bytearray:
        message = association.dimse.message
        in_memory = message.encoded_command_set.tell() + message.data_set.tell() if message else 0
        if max(size, in_memory) > _LARGEST_PDU:
            raise OSError("a message is past the size limit")
        data, filled = bytearray(size), 0
        with memoryview(data) as view:
            while filled < size and (count := connection.recv_into(view[filled:])):
                filled += count
        del data[filled:]
        return data

    association.dul.socket.recv = read


def _guard_requests(association: Any) -> None:
    """Abort on a bad command, which would kill pynetdicom's thread or leave the caller waiting."""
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
            # The wait for a slow disk or database is not the caller's silence.
            association.dul._idle_timer.restart()

    association.dimse.receive_primitive = receive_or_abort
    association._serve_request = serve_or_abort


def _keep_answers_for_the_asker(association: Any) -> None:
    """On a busy machine, pynetdicom's own thread may pause late, and drop an awaited answer."""
    get = association.dimse.get_msg

    def get_unless_paused(block: bool = False) -> Any:
        return get(block) if block or association._reactor_checkpoint.is_set() else (None, None)

    association.dimse.get_msg = get_unless_paused


GUARDS = evt.EVT_CONN_OPEN, _guard
