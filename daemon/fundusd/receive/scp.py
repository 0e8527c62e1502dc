"""Answering C-ECHO and C-STORE, and hearing storage commitment reports."""

import socket
import socketserver
import ssl
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, cast

from pydicom import Dataset
from pynetdicom import ALL_TRANSFER_SYNTAXES, build_context, evt
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.transport import ThreadedAssociationServer

from fundus_db.database import Database, DatabaseError
from fundus_db.tables import LIVE, REPLAY
from fundusd.config import Settings
from fundusd.errors import TooLargeError, UnreadableError
from fundusd.header import read_dicom, text
from fundusd.limits import ASSOCIATIONS
from fundusd.logs import log
from fundusd.net import tls
from fundusd.net.association import GUARDS, make_entity, receive_into
from fundusd.net.commitment import STORAGE_COMMITMENT, record_report
from fundusd.net.ports import addresses_of, cannot_listen
from fundusd.privacy import describe
from fundusd.receive.arrival import Arrival
from fundusd.receive.intake import Intake
from fundusd.receive.messages import Answered
from fundusd.store.spool import Spool

OUT_OF_RESOURCES, WRONG_CLASS, NOT_UNDERSTOOD = 0xA700, 0xA900, 0xC000
NOT_AUTHORISED = 0x0124
_LOOK_UP_SECONDS = 60


class _Server(ThreadedAssociationServer):
    request_queue_size = 256
    daemon_threads = True
    admits: Callable[[str], bool]
    secure: ssl.SSLContext | None

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self.admits(client_address[0])

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        """A connection takes none of the associations' places until it says something."""
        try:
            request.settimeout(self.ae.acse_timeout)
            spoke = request.recv(1, socket.MSG_PEEK)
            if spoke and self.secure:
                # pynetdicom would shake hands in the one thread that accepts connections.
                request = self.secure.wrap_socket(request, server_side=True)
        except ssl.SSLError as error:
            log.warning("caller refused", address=client_address[0], reason=tls.cause(error))
            spoke = b""
        except OSError:
            spoke = b""
        if spoke:
            super().process_request_thread(request, client_address)
        else:
            request.close()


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
        receive_into(self._open_arrival)
        listen = settings.listen
        self._entity = make_entity(listen.ae_title, listen.silence_seconds)
        self._entity.maximum_associations = ASSOCIATIONS
        self._entity.add_supported_context(Verification, ALL_TRANSFER_SYNTAXES)
        handlers: Any = [
            GUARDS,
            (evt.EVT_REQUESTED, self._screen),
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
            log.warning("unknown sender refused", address=address)
            return False
        return True

    def _sender(self, event: evt.Event) -> str | None:
        caller: Any = event.assoc.requestor
        return self._settings.sender_label(
            caller.primitive.calling_ae_title.strip(), caller.address
        )

    def _screen(self, event: evt.Event) -> None:
        caller: Any = event.assoc.requestor
        title = caller.primitive.calling_ae_title.strip()
        if (title, caller.address.removeprefix("::ffff:")) in self._committers:
            reports = build_context(STORAGE_COMMITMENT)
            reports.scu_role = reports.scp_role = True
            event.assoc.acceptor.supported_contexts = [*self._entity.supported_contexts, reports]
        elif self._sender(event) is None:
            log.warning("unknown sender refused", ae_title=title, address=caller.address)
            # Permanent, by the service user: calling AE title not recognised.
            event.assoc.acse.send_reject(1, 1, 3)
            event.assoc.kill()
        for context in caller.requested_contexts:
            # The first one offered is taken, and a private one could not be decoded.
            context.transfer_syntax.sort(key=lambda syntax: syntax.is_private)

    def _open_arrival(self, association: threading.Thread) -> Arrival:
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
            status, reason = self._take(arrival, event.request, sender)
        if arrival:
            self._forget(arrival)
        self._on_answer(Answered(sender, status, reason))
        if not status:
            return status
        log.warning("refused", sender=sender, status=f"{status:04X}", reason=reason)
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
        except OSError as error:
            return OUT_OF_RESOURCES, f"the disk cannot take the file: {error.strerror}"
        except DatabaseError as error:
            log.warning("queue out of reach", reason=str(error))
            return OUT_OF_RESOURCES, "the database cannot take the file"
        except Exception as error:
            log.error("receiving failed", **describe(error))
            return OUT_OF_RESOURCES, "a fault in fundusd"
        return 0, ""
