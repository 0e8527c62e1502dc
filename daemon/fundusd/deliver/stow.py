"""STOW-RS to one destination, and what its answers mean."""

import secrets
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import requests
from pydicom import Dataset, uid
from pydicom.filereader import read_file_meta_info
from requests.adapters import HTTPAdapter

from fundus_db.tables import DeliveryState
from fundusd.config import ClientTls, Destination, is_header_value
from fundusd.deliver.cstore import (
    DUPLICATE,
    NO_ANSWER,
    Answer,
    Form,
    UnreachableError,
    failure,
    travel_seconds,
)
from fundusd.deliver.syntaxes import read_as
from fundusd.errors import UsageError
from fundusd.header import items, number, read_dicom, text
from fundusd.net import tls
from fundusd.objects.encoding import encode

REFUSAL = 400, 409, 413, 415, 422
NOT_LET_IN, WRONG_ADDRESS, BUSY = (401, 403), (404, 405, 407), (429, 503)
AZURE_DUPLICATE = 45070
_LONGEST_WAIT = 3600


class _TlsAdapter(HTTPAdapter):
    """HTTPS with the same context as DICOM's TLS."""

    def __init__(self, context: ssl.SSLContext) -> None:
        self._context = context
        super().__init__()

    def init_poolmanager(self, *arguments: Any, **options: Any) -> None:
        super().init_poolmanager(*arguments, **options, ssl_context=self._context)

    def cert_verify(self, *_: Any, **__: Any) -> None:
        """The context verifies. requests would add the public authorities to those it trusts."""


class WebLink:
    """An HTTP session with a DICOMweb server. An outbox uses it as it does a `Link`."""

    broke = False

    def __init__(self, destination: Destination, session: requests.Session) -> None:
        self._url, self._seconds = str(destination.url).rstrip("/"), destination.timeout_seconds
        self._session, self._authorization_file = session, destination.authorization_file
        session.trust_env = False
        if self._url.startswith("https:"):
            context = tls.client_context(destination.tls or ClientTls())
            session.mount("https://", _TlsAdapter(context))
        session.headers["Accept"] = "application/dicom+json"
        if destination.authorization:
            session.headers["Authorization"] = destination.authorization.get_secret_value()

    def accepts(self, form: Form) -> bool:
        """Always true, since DICOMweb has no way to ask beforehand."""
        return True

    def probe(self) -> None:
        """Ask for a study that cannot exist, which tests address, certificates and login."""
        if self._request("GET", self._seconds, params={"StudyInstanceUID": "2.25.0"}) is None:
            raise UnreachableError(f"{self._url}: no answer in time")

    def store(self, path: Path, form: Form) -> Answer:
        """Post one file, and say what becomes of its delivery. Raises `UnreachableError`."""
        # PS3.18 8.7.3 forbids Implicit VR and big endian, and few servers take deflated data.
        own, plain = read_file_meta_info(path).TransferSyntaxUID, uid.ExplicitVRLittleEndian
        converts = own != plain and own in uid.UncompressedTransferSyntaxes
        content = encode(read_as(path, plain)) if converts else path.read_bytes()
        boundary = secrets.token_hex(16)
        head, tail = (
            f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n",
            f"\r\n--{boundary}--",
        )
        kind = f'multipart/related; type="application/dicom"; boundary="{boundary}"'
        reply = self._request(
            "POST",
            self._seconds + travel_seconds(path),
            data=b"".join([head.encode(), content, tail.encode()]),
            headers={"Content-Type": kind},
        )
        if reply is None:
            return NO_ANSWER
        if reply.status_code in WRONG_ADDRESS:
            raise UnreachableError(f"{self._url} answered {_named(reply.status_code)}")
        instance = text(read_dicom(path, pixels=False), "SOPInstanceUID")
        return _answer(reply.status_code, _parse(reply.content), instance, form)

    def _request(self, method: str, seconds: float, **options: Any) -> requests.Response | None:
        """None if the server was reached, but gave no whole answer in time."""
        if self._authorization_file:
            self._session.headers["Authorization"] = _read_authorization(self._authorization_file)
        try:
            # Patients' data goes only where the settings say, so no redirection is followed.
            reply = self._session.request(
                method, f"{self._url}/studies", timeout=seconds, allow_redirects=False, **options
            )
        except requests.ConnectionError as error:
            raise UnreachableError(f"{self._url}: {_cause(error)}") from error
        except requests.RequestException:
            return None
        if reply.status_code in (*NOT_LET_IN, *BUSY) or 300 <= reply.status_code < 400:
            turned_away = UnreachableError(f"{self._url} answered {_named(reply.status_code)}")
            turned_away.wait = min(_retry_after(reply), _LONGEST_WAIT)
            raise turned_away
        return reply


def _read_authorization(file: Path) -> str:
    """Read the header's value. A single word is a bearer token, as the clouds' tools print it."""
    try:
        value = file.read_text("utf-8-sig", "replace").strip()
    except OSError as error:
        raise UnreachableError(f"{file} cannot be read: {error.strerror}") from error
    if not (value and is_header_value(value)):
        raise UnreachableError(f"{file} must hold one line of ASCII")
    return value if " " in value else f"Bearer {value}"


def _retry_after(reply: requests.Response) -> float:
    """Seconds. The header holds those or a date, which is by the server's own clock."""
    asked = reply.headers.get("Retry-After", "").strip()
    with suppress(ValueError, TypeError, OverflowError):
        if asked.isdecimal():
            return float(asked)
        sent = reply.headers.get("Date")
        now = parsedate_to_datetime(sent) if sent else datetime.now(UTC)
        return (parsedate_to_datetime(asked) - now).total_seconds()
    return 0


def _parse(body: bytes) -> Dataset:
    """Read a reply in JSON, or the XML that some servers give. Anything else lists nothing."""
    try:
        is_xml = body.lstrip().startswith(b"<")
        return Dataset.from_json(_xml_to_json(ElementTree.fromstring(body)) if is_xml else body)
    except Exception:
        return Dataset()


def _xml_to_json(dataset: ElementTree.Element) -> dict[str, Any]:
    return {
        one.attrib["tag"]: {
            "vr": one.attrib["vr"],
            "Value": [value.text for value in one.iterfind("{*}Value")]
            or [_xml_to_json(item) for item in one.iterfind("{*}Item")],
        }
        for one in dataset.iterfind("{*}DicomAttribute")
    }


def _answer(status: int, reply: Dataset, instance: str, form: Form) -> Answer:
    """An object counts as sent only where the reply lists it as stored, whatever the status."""
    for failed in (*items(reply, "FailedSOPSequence"), *items(reply, "OtherFailuresSequence")):
        if code := number(failed, "FailureReason"):
            return failure(DUPLICATE if code == AZURE_DUPLICATE else code, form)
        return DeliveryState.PENDING, "the destination lists it as failed"
    if 200 <= status < 300:
        for stored in items(reply, "ReferencedSOPSequence"):
            if text(stored, "ReferencedSOPInstanceUID") == instance:
                if number(stored, "WarningReason") in (DUPLICATE, AZURE_DUPLICATE):
                    return failure(DUPLICATE, form)
                return DeliveryState.SENT, None
        return DeliveryState.PENDING, "the destination's reply does not list it as stored"
    state = DeliveryState.REFUSED if status in REFUSAL else DeliveryState.PENDING
    return state, f"the destination answered {_named(status)}"


def _named(status: int) -> str:
    return f"HTTP {status} {next((s.phrase for s in HTTPStatus if s == status), '')}".strip()


def _cause(error: BaseException | None) -> str:
    while error and not isinstance(error, ssl.SSLError):
        error = error.__cause__ or error.__context__
    return tls.cause(error) if isinstance(error, ssl.SSLError) else "no answer"


@contextmanager
def connect_web(destination: Destination) -> Iterator[WebLink]:
    """Open a session with a destination that has a `url`. Raises `UnreachableError`."""
    with requests.Session() as session:
        try:
            link = WebLink(destination, session)
        except UsageError as error:
            raise UnreachableError(str(error)) from error
        yield link
