"""Answering C-ECHO and C-STORE, and hearing storage commitment reports."""

import socket
import socketserver
import ssl
import sys
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, cast

from pydicom import Dataset, uid
from pynetdicom import ALL_TRANSFER_SYNTAXES, build_context, build_role, evt
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.transport import ThreadedAssociationServer

from fundus_db.database import Database, DatabaseError
from fundus_db.tables import LIVE, REPLAY
from fundusd.config import Settings
from fundusd.errors import TooLargeError, UnreadableError
from fundusd.header import read_dicom, text
from fundusd.images.scope import DECODED_SYNTAXES
from fundusd.logs import log
from fundusd.net import tls
from fundusd.net.association import GUARDS, MOST_UNANSWERED, make_entity, receive_into
from fundusd.net.commitment import STORAGE_COMMITMENT, record_report
from fundusd.net.ports import addresses_of, cannot_listen
from fundusd.privacy import describe
from fundusd.receive.arrival import Arrival
from fundusd.receive.intake import Intake
from fundusd.receive.messages import Answered
from fundusd.receive.places import Places
from fundusd.store.spool import Spool

OUT_OF_RESOURCES, WRONG_CLASS, NOT_UNDERSTOOD = 0xA700, 0xA900, 0xC000
NOT_AUTHORISED = 0x0124
_UNKNOWN_TITLE, _TOO_MANY = (1, 1, 3), (2, 3, 2)
"""A rejection's result, source and reason, from PS3.8 table 9-21."""
_C_STORE_ANSWER = 0x8001
_LOOK_UP_SECONDS = 60


class _Server(ThreadedAssociationServer):
    request_queue_size = 256
    daemon_threads = True
    admits: Callable[[str], bool]
    secure: ssl.SSLContext | None
    places: Places

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self.admits(client_address[0])

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        """A connection gets none of pynetdicom's threads until it says something."""
        address, spoke = client_address[0], False
        try:
            request.settimeout(self.ae.acse_timeout)
            self.places.wait(client_address[:2], request)
            if request.recv(1, socket.MSG_PEEK):
                if self.secure:
                    # pynetdicom would shake hands in the one thread that accepts connections.
                    request = self.secure.wrap_socket(request, True, do_handshake_on_connect=False)
                    self.places.wait(client_address[:2], request)
                    request.do_handshake()
                spoke = True
        except ssl.SSLError as error:
            log.warning("caller refused", address=address, reason=tls.cause(error))
        except TimeoutError:
            log.warning("caller refused", address=address, reason="it was silent for too long")
        except OSError:
            pass  # It hung up at once, as a monitor that tests the port does.
        if spoke:
            super().process_request_thread(request, client_address)
        else:
            request.close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.error("receiving failed", address=client_address[0], **describe(sys.exception()))


class Receiver:
    """The DICOM server. There is one in a process, as pynetdicom's storage settings are global."""

    def __init__(
        self,
        settings: Settings,
        spool: Spool,
        database: Database,
        intake: Intake,
        has_room: Callable[[], bool],
        on_answer: Callable[[Answered], None],
    ) -> None:
        self._settings, self._spool, self._intake = settings, spool, intake
        self._has_room, self._on_answer = has_room, on_answer
        self._arrivals: dict[Path, tuple[Arrival, threading.Thread]] = {}
        """Each file on its way in, with its association."""
        self._places, self._inflating = Places(), threading.Lock()
        receive_into(self._open_arrival)
        listen = settings.listen
        self._entity = make_entity(listen.ae_title, listen.silence_seconds)
        self._entity.maximum_associations = sys.maxsize  # `Places` decides.
        self._entity.add_supported_context(Verification, ALL_TRANSFER_SYNTAXES)
        handlers: Any = [
            GUARDS,
            (evt.EVT_REQUESTED, self._screen),
            (evt.EVT_ACCEPTED, _log_refused_contexts),
            (evt.EVT_DIMSE_SENT, _log_refused_request),
            (evt.EVT_C_STORE, self._store),
            (evt.EVT_N_EVENT_REPORT, partial(record_report, database)),
        ]
        secure = tls.server_context(listen.tls) if listen.tls else None
        self._committers: set[tuple[str | None, str]] = set()
        self._look_up_committers()
        try:
            self._server = self._entity.make_server(
                (listen.host, listen.port), evt_handlers=handlers, server_class=_Server
            )
        except OSError as error:
            raise cannot_listen(listen.host, listen.port, "listen", error) from error
        cast(_Server, self._server).admits = self._admits
        cast(_Server, self._server).secure = secure
        cast(_Server, self._server).places = self._places
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.5,), daemon=True)
        self._thread.start()

    @property
    def listening(self) -> bool:
        """Whether it still accepts connections."""
        return self._thread.is_alive()

    def discard_abandoned(self) -> None:
        """Delete what broken associations left half received."""
        for arrival, association in list(self._arrivals.values()):
            if not association.is_alive():
                self._forget(arrival)

    def stop(self) -> None:
        """Close the port and abort every association, with a moment to record a file in hand."""
        socketserver.BaseServer.shutdown(self._server)
        self._server.server_close()
        associations, deadline = self._entity.active_associations, time.monotonic() + 2
        for association in associations:
            association.abort(block=False)
        for association in associations:
            association.join(max(0, deadline - time.monotonic()))

    def _look_up_committers(self) -> None:
        """Find the destinations that may call to report, each minute, so that no caller waits."""
        asked = (d for d in self._settings.destinations if d.commit)
        self._committers = {(d.ae_title, at) for d in asked for at in addresses_of(d.host)}
        again = threading.Timer(_LOOK_UP_SECONDS, self._look_up_committers)
        again.daemon = True
        again.start()

    def _admits(self, address: str) -> bool:
        senders = self._settings.senders
        commits = any(at == address.removeprefix("::ffff:") for _, at in self._committers)
        if senders and not (commits or any(sender.is_at(address) for sender in senders)):
            log.warning(
                "unknown sender refused", address=address, reason="no sender has its address"
            )
            return False
        return True

    def _sender(self, event: evt.Event) -> str | None:
        caller: Any = event.assoc.requestor
        return self._settings.sender_label(caller.primitive.calling_ae_title, caller.address)

    def _screen(self, event: evt.Event) -> None:
        """Reject a request, or steer pynetdicom's answer to it."""
        caller: Any = event.assoc.requestor
        title = caller.primitive.calling_ae_title
        commits = (title, caller.address.removeprefix("::ffff:")) in self._committers
        if not commits and self._sender(event) is None:
            reason = "no sender has its AE title at its address"
            log.warning("unknown sender refused", **_caller(event), reason=reason)
            return _reject(event, _UNKNOWN_TITLE)
        if not self._places.take((caller.address, caller.port)):
            log.warning("caller refused", **_caller(event), reason="too many associations are open")
            return _reject(event, _TOO_MANY)
        if commits:
            _hear_reports(event)
        for context in caller.requested_contexts:
            # The first is taken. A film is never decoded, and its sender could not convert it.
            is_film = "Video" in context.abstract_syntax.name
            context.transfer_syntax.sort(
                key=lambda one: (not (is_film or one in DECODED_SYNTAXES), one.is_private)
            )
        return None

    def _open_arrival(self, association: threading.Thread) -> Arrival:
        if sum(one is association for _, one in [*self._arrivals.values()]) > 2 * MOST_UNANSWERED:
            raise ValueError("it begins one data set after another, and ends none")
        arrival = Arrival(self._spool.incoming, self._has_room)
        self._arrivals[arrival.path] = arrival, association
        return arrival

    def _forget(self, arrival: Arrival) -> None:
        arrival.discard()
        self._arrivals.pop(arrival.path, None)

    def _store(self, event: evt.Event) -> Dataset | int:
        sender = self._sender(event)
        arrival, _ = self._arrivals.get(event.dataset_path, (None, None))
        status, reason = NOT_UNDERSTOOD, "the request has no data set"
        if sender is None:
            sender, status, reason = "", NOT_AUTHORISED, "the caller is a destination but no sender"
        elif arrival:
            # A few kilobytes can inflate to the limit for an instance, so they take turns.
            deflated = event.context.transfer_syntax == uid.DeflatedExplicitVRLittleEndian
            with self._inflating if deflated else nullcontext():
                status, reason = self._take(arrival, event.request, sender)
        if arrival:
            self._forget(arrival)
        self._on_answer(Answered(sender, status, reason))
        if not status:
            return status
        log.warning(
            "refused", sender=sender, **_caller(event), status=f"{status:04X}", reason=reason
        )
        answer = Dataset()
        answer.Status, answer.ErrorComment = status, reason[:64]
        return answer

    def _take(self, arrival: Arrival, request: Any, sender: str) -> tuple[int, str]:
        """Hand a whole file to the intake. Returns the status, and the reason for a refusal."""
        if arrival.refusal:
            return OUT_OF_RESOURCES, arrival.refusal
        try:
            header = read_dicom(arrival.path, pixels=False)
            sop_class = text(header, "SOPClassUID")
            if not (sop_class and text(header, "SOPInstanceUID")):
                return NOT_UNDERSTOOD, "no SOP Class UID and SOP Instance UID in the data set"
            if sop_class != request.AffectedSOPClassUID:
                return WRONG_CLASS, "the data set is not of the request's class"
            asker = (request.MoveOriginatorApplicationEntityTitle or "").strip()
            priority = REPLAY if asker == self._settings.listen.ae_title else LIVE
            self._intake.take(arrival.path, arrival.digest.hexdigest(), header, sender, priority)
        except TooLargeError as error:
            return OUT_OF_RESOURCES, str(error)
        except UnreadableError as error:
            return NOT_UNDERSTOOD, str(error)
        except MemoryError:
            return OUT_OF_RESOURCES, "there is not enough memory"
        except OSError as error:
            return OUT_OF_RESOURCES, f"the disk cannot take the file: {error.strerror}"
        except DatabaseError as error:
            log.warning("queue out of reach", reason=str(error))
            return OUT_OF_RESOURCES, "the database cannot take the file"
        except Exception as error:
            log.error("receiving failed", **describe(error))
            return OUT_OF_RESOURCES, "a fault in fundusd"
        return 0, ""


def _caller(event: evt.Event) -> dict[str, str]:
    caller: Any = event.assoc.requestor
    return {"address": caller.address, "ae_title": caller.primitive.calling_ae_title}


def _reject(event: evt.Event, codes: tuple[int, int, int]) -> None:
    event.assoc.acse.send_reject(*codes)
    event.assoc.kill()


def _hear_reports(event: evt.Event) -> None:
    """Accept storage commitment from a destination, with the SCP's role if it asks for that."""
    reports, acceptor = build_context(STORAGE_COMMITMENT), event.assoc.acceptor
    reports.scu_role = reports.scp_role = True
    acceptor.supported_contexts = [*acceptor.supported_contexts, reports]
    asked = event.assoc.requestor.role_selection.get(STORAGE_COMMITMENT)
    if asked and asked.scp_role:
        # When it accepts every storage class, pynetdicom leaves this out of its answer.
        acceptor.add_negotiation_item(build_role(STORAGE_COMMITMENT, scp_role=True))


def _log_refused_contexts(event: evt.Event) -> None:
    refused = (context.abstract_syntax for context in event.assoc.rejected_contexts)
    if names := sorted({one.name for one in refused if one}):
        reason = f"fundusd does not offer it {', '.join(names)}"
        log.warning("presentation context refused", **_caller(event), reason=reason)


def _log_refused_request(event: Any) -> None:
    """Log the failures that pynetdicom answers by itself. C-STORE's are logged with their cause."""
    command = event.message.command_set
    if command.CommandField != _C_STORE_ANSWER and (status := command.get("Status")):
        request = type(event.message).__name__.removesuffix("_RSP").replace("_", "-")
        reason = f"its {request} cannot be served"
        log.warning("refused", **_caller(event), status=f"{status:04X}", reason=reason)
