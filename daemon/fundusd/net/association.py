"""pynetdicom, set up the same way for every connection.

This is the only module that touches its private names. Each use guards against bad input or a
slow machine, has a test over real sockets, and is why pynetdicom's version is pinned.
"""

import socket
import threading
import time
from collections.abc import Callable
from typing import Any

from pynetdicom import AE, _config, dimse_messages, evt

from fundusd.limits import PDU_BYTES
from fundusd.logs import log
from fundusd.net import negotiation
from fundusd.privacy import describe

_LARGEST_PDU = 16 * PDU_BYTES
"""Some peers overrun the size that was agreed."""
_LARGEST_REQUEST = 2**18
_LEAST_PROGRESS = 4096
"""Bytes of a PDU that must come within each time-out, so that no trickle holds a place."""
MOST_UNANSWERED = 16
"""Requests. The standard allows a caller one, as no more is negotiated."""
_INVALID_PDU, _LOCAL_ABORT = "Evt19", "Evt15"
"""Events of PS3.8's state table."""
_TLS_HANDSHAKE = 0x16
_ABORTS = {
    "AA-1": "it sent a PDU that is malformed or out of turn",
    "AA-8": "it sent a PDU that is malformed or out of turn",
    "AA-2": "it gave up, or did not finish its request in time",
    "AA-3": "it aborted the association",
    "AA-4": "it closed the connection without releasing the association",
    "AA-5": "it closed the connection in the middle of its request",
}
"""By the state table's action."""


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


class _Guard:
    """Holds one association to the limits, and logs the cause if it ends other than by release."""

    def __init__(self, event: Any) -> None:
        self._association: Any = event.assoc
        self._connection: socket.socket = self._association.dul.socket.socket
        self._connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._connection.settimeout(self._association.network_timeout)
        self._opened, self._has_spoken = time.monotonic(), False
        self._explained = self._serving = False
        self._association.dul.socket.recv = self._read
        self._association.bind(evt.EVT_FSM_TRANSITION, self._watch_state)
        self._tidy_negotiation()
        self._guard_requests()
        self._keep_messages_whole()
        self._keep_answers_for_the_asker()
        if self._association.is_acceptor:
            self._end_threads_together()

    @property
    def _awaits_request(self) -> bool:
        return bool(self._association.is_acceptor and not self._association.requestor.primitive)

    def _explain(self, reason: str, **details: str) -> None:
        """Log the first cause alone, since the others follow from it."""
        if not self._explained:
            self._explained, link = True, self._association
            peer = link.requestor if link.is_acceptor else link.acceptor
            request = link.requestor.primitive
            title = request and (request.calling_ae_title if link.is_acceptor else peer.ae_title)
            log.warning(
                "association aborted",
                address=peer.address,
                ae_title=title,
                reason=reason,
                **details,
            )

    def _watch_state(self, event: Any) -> None:
        if event.fsm_event == _LOCAL_ABORT:
            if self._serving:
                self._explain("it asked for a service, or used a context, that was not agreed")
            elif self._association.dul.idle_timer_expired() or self._association.is_requestor:
                self._explain("it was silent for too long")
            else:
                self._explain("fundusd is stopping")
        elif event.action in _ABORTS and event.current_state != "Sta13":
            self._explain(_ABORTS[event.action])
        elif event.action == "AE-6" and event.next_state == "Sta13":
            self._explain("it speaks another version of the protocol")

    def _read(self, size: int) -> bytearray:
        """pynetdicom would read a message of any size into memory, 4 kB at a time, for ever."""
        message = self._association.dimse.message
        in_memory = message.encoded_command_set.tell() + message.data_set.tell() if message else 0
        if max(size, in_memory) > (_LARGEST_REQUEST if self._awaits_request else _LARGEST_PDU):
            self._explain("a message is past the size limit")
            raise OSError("past the size limit")
        try:
            data = self._read_in_time(size)
        except TimeoutError:
            self._explain("it sends too slowly, or stopped in the middle of a PDU")
            raise
        if data and self._awaits_request and not self._has_spoken:
            self._has_spoken = True
            if data[0] == _TLS_HANDSHAKE:
                self._explain("it speaks TLS, and this port does not")
            elif data[0] != negotiation.REQUEST:
                self._explain("it did not begin with a DICOM association request")
        return data

    def _read_in_time(self, size: int) -> bytearray:
        data, filled, due = bytearray(size), 0, 0
        patience, deadline = self._association.network_timeout, 0.0
        with memoryview(data) as view:
            while filled < size:
                if self._awaits_request:
                    deadline = self._opened + self._association.acse_timeout
                elif filled >= due:
                    due, deadline = filled + _LEAST_PROGRESS, time.monotonic() + patience
                    self._association.dul._idle_timer.restart()
                self._connection.settimeout(max(deadline - time.monotonic(), 1e-6))
                if not (count := self._connection.recv_into(view[filled:])):
                    break
                filled += count
        self._connection.settimeout(patience)
        del data[filled:]
        return data

    def _tidy_negotiation(self) -> None:
        decode = self._association.dul._decode_pdu

        def decode_tidied(pdu: bytearray) -> Any:
            negotiates = pdu[0] in (negotiation.REQUEST, negotiation.ACCEPTANCE)
            return decode(negotiation.tidy(bytes(pdu)) if negotiates else pdu)

        self._association.dul._decode_pdu = decode_tidied

    def _guard_requests(self) -> None:
        """Abort on a bad command, which would kill a thread or leave the caller waiting."""
        link = self._association
        receive, serve = link.dimse.receive_primitive, link._serve_request
        malformed = "its command lacks a UID or a number, or is out of turn"

        def abort(reason: str, **details: str) -> None:
            self._explain(reason, **details)
            link.dul.event_queue.put(_INVALID_PDU)

        def receive_or_abort(primitive: Any) -> None:
            try:
                receive(primitive)
            except Exception as error:
                abort(malformed, **describe(error))
            if link.is_acceptor and link.dimse.msg_queue.qsize() > MOST_UNANSWERED:
                abort("it sends requests without waiting for their answers")

        def serve_or_abort(request: Any, context_id: int) -> None:
            if link.is_acceptor and not request.is_valid_request:
                return abort(malformed)
            self._serving = True
            serve(request, context_id)
            self._serving = False
            # A report is served in a thread of its own, which clears the flag that a sender awaits.
            if not link._reactor_checkpoint.is_set():
                link._is_paused = True
            # The wait for a slow disk or database is not the caller's silence.
            link.dul._idle_timer.restart()
            return None

        link.dimse.receive_primitive = receive_or_abort
        link._serve_request = serve_or_abort

    def _keep_messages_whole(self) -> None:
        """pynetdicom would answer a commitment's report between the fragments of a C-STORE."""
        send, turn = self._association.dimse.send_msg, threading.Lock()

        def send_in_turn(message: Any, context_id: int) -> None:
            with turn:
                send(message, context_id)

        self._association.dimse.send_msg = send_in_turn

    def _keep_answers_for_the_asker(self) -> None:
        """On a busy machine, pynetdicom's own thread may pause late, and drop an awaited answer."""
        get, checkpoint = self._association.dimse.get_msg, self._association._reactor_checkpoint

        def get_unless_paused(block: bool = False) -> Any:
            return get(block) if block or checkpoint.is_set() else (None, None)

        self._association.dimse.get_msg = get_unless_paused

    def _end_threads_together(self) -> None:
        """A request can kill either of pynetdicom's two threads, and the other would live on."""
        link = self._association

        def guarded(run: Callable[[], None]) -> Callable[[], None]:
            def run_then_close() -> None:
                try:
                    run()
                except Exception as error:
                    self._explain(
                        "it sent a PDU that is malformed or out of turn", **describe(error)
                    )
                finally:
                    link.dul.kill_dul()
                    self._connection.close()
                    if self._awaits_request:
                        link.dul.to_user_queue.put(None)

            return run_then_close

        link.run, link.dul.run = guarded(link.run), guarded(link.dul.run)


GUARDS = evt.EVT_CONN_OPEN, _Guard
