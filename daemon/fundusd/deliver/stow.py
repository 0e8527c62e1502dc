"""STOW-RS to one destination, and what its answers mean."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any

import requests
from dicomweb_client.web import DICOMwebClient
from pydicom import Dataset, dcmread
from requests.adapters import HTTPAdapter

from fundus_db.tables import DeliveryState
from fundusd.config import ClientTls, Destination
from fundusd.deliver.cstore import (
    NO_ANSWER,
    Answer,
    Form,
    UnreachableError,
    inflated,
    travel_seconds,
    verdict,
)
from fundusd.errors import UsageError
from fundusd.header import number, text
from fundusd.net import tls

_REFUSAL = 400, 409, 413, 415, 422
_TURNED_AWAY = 401, 403, 404, 405, 407


class _Adapter(HTTPAdapter):
    def __init__(self, destination: Destination) -> None:
        self.seconds, self.status = destination.timeout_seconds, 0
        self._url = destination.url
        secure = self._url and self._url.scheme == "https"
        self._context = tls.client_context(destination.tls or ClientTls()) if secure else None
        super().__init__()

    def init_poolmanager(self, *arguments: Any, **options: Any) -> None:
        super().init_poolmanager(*arguments, **options, ssl_context=self._context)

    def cert_verify(self, *_: Any, **__: Any) -> None:
        """The context verifies. requests would add the public authorities to those it trusts."""

    def send(self, request: Any, *arguments: Any, **options: Any) -> requests.Response:
        # The client names the host without its port.
        request.headers.pop("Host", None)
        options["timeout"] = self.seconds
        try:
            reply = super().send(request, *arguments, **options)
        except requests.ReadTimeout:
            raise
        except requests.ConnectionError as error:
            raise UnreachableError(f"{self._url}: {_cause(error)}") from error
        self.status = reply.status_code
        # A redirection is not followed: patients' data goes only where the settings say.
        if self.status in _TURNED_AWAY[:2] or 300 <= self.status < 400:
            raise UnreachableError(f"{self._url} answered {_named(self.status)}")
        # The client reads a list of failures only under a bare media type, and not from a 409.
        reply.headers["Content-Type"] = (
            reply.headers.get("Content-Type", "").partition(";")[0].strip().lower()
        )
        if self.status == HTTPStatus.CONFLICT:
            reply.status_code = HTTPStatus.ACCEPTED
        return reply


class WebLink:
    broke = False

    def __init__(self, destination: Destination, session: requests.Session) -> None:
        self._destination, self._adapter = destination, _Adapter(destination)
        self._url, self._session = str(destination.url).rstrip("/"), session
        session.trust_env = False
        session.mount("http://", self._adapter)
        session.mount("https://", self._adapter)
        session.headers["Accept"] = "application/dicom+json"
        if destination.authorization:
            session.headers["Authorization"] = destination.authorization.get_secret_value()
        self._client = DICOMwebClient(self._url, session, chunk_size=2**31)
        self._client.set_http_retry_params(retry=False)

    def accepts(self, form: Form) -> bool:
        """DICOMweb has no way to ask beforehand."""
        return True

    def probe(self) -> None:
        """Ask for a study that cannot exist, which tests address, certificates and login."""
        try:
            self._session.get(f"{self._url}/studies", params={"StudyInstanceUID": "2.25.0"})
        except requests.RequestException as error:
            raise UnreachableError(f"{self._url}: no answer in time") from error

    def store(self, path: Path, form: Form) -> Answer:
        dataset, adapter = dcmread(path) if form.as_it_is else inflated(path), self._adapter
        adapter.status, adapter.seconds = (
            0,
            self._destination.timeout_seconds + travel_seconds(path),
        )
        try:
            reply = self._client.store_instances([dataset])
        except UnreachableError:
            raise
        except Exception as error:
            if not (adapter.status or isinstance(error, requests.RequestException)):
                raise
            reply = Dataset()
        if adapter.status in _TURNED_AWAY:
            raise UnreachableError(f"{self._url} answered {_named(adapter.status)}")
        return _answer(adapter.status, reply, text(dataset, "SOPInstanceUID"))


def _answer(status: int, reply: Dataset, uid: str) -> Answer:
    """An object counts as sent only where the reply lists it as stored, whatever the status."""
    for failure in (
        *(reply.get("FailedSOPSequence") or ()),
        *(reply.get("OtherFailuresSequence") or ()),
    ):
        state, reason = verdict(number(failure, "FailureReason"))
        return (
            state if reason else DeliveryState.PENDING,
            reason or "the destination lists it as failed",
        )
    stored = (
        text(one, "ReferencedSOPInstanceUID") for one in reply.get("ReferencedSOPSequence") or ()
    )
    if 200 <= status < 300:
        if uid in stored:
            return DeliveryState.SENT, None
        return DeliveryState.PENDING, "the destination's reply does not list it as stored"
    if not status:
        return NO_ANSWER
    state = DeliveryState.REFUSED if status in _REFUSAL else DeliveryState.PENDING
    return state, f"the destination answered {_named(status)}"


def _named(status: int) -> str:
    return f"HTTP {status} {next((s.phrase for s in HTTPStatus if s == status), '')}".strip()


def _cause(error: BaseException | None) -> str:
    while error and not isinstance(error, ssl.SSLError):
        error = error.__cause__ or error.__context__
    return tls.cause(error) if isinstance(error, ssl.SSLError) else "no answer"


@contextmanager
def connect_web(destination: Destination) -> Iterator[WebLink]:
    with requests.Session() as session:
        try:
            link = WebLink(destination, session)
        except UsageError as error:
            raise UnreachableError(str(error)) from error
        yield link
