"""TLS for DICOM, DICOMweb and the pages. The other side's certificate is always verified."""

import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fundusd.config import ClientTls, MutualTls, ServerTls
from fundusd.errors import UsageError


def server_context(tls: ServerTls) -> ssl.SSLContext:
    """Make a server's context. With `MutualTls`, callers must show a certificate."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    if isinstance(tls, MutualTls):
        context.verify_mode = ssl.CERT_REQUIRED
        _trust(context, tls.trust)
    _identify(context, tls.certificate, tls.key)
    return context


def client_context(tls: ClientTls) -> ssl.SSLContext:
    """Make a client's context, which trusts `tls.trust` or else the system's authorities."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if tls.trust:
        _trust(context, tls.trust)
    else:
        context.load_default_certs()
    if tls.certificate and tls.key:
        _identify(context, tls.certificate, tls.key)
    return context


def watch(context: ssl.SSLContext) -> list[ssl.SSLError]:
    """Return a list that collects this context's errors, since pynetdicom passes none on."""
    errors = []

    @contextmanager
    def noting() -> Iterator[None]:
        try:
            yield
        except ssl.SSLError as error:
            errors.append(error)
            raise

    class Watched(ssl.SSLSocket):
        def do_handshake(self, block: bool = False) -> None:
            with noting():
                super().do_handshake(block)

        def read(self, *arguments: Any, **options: Any) -> Any:
            # TLS 1.3 refuses a client's certificate only after the handshake.
            with noting():
                return super().read(*arguments, **options)

    context.sslsocket_class = Watched
    return errors


def cause(error: ssl.SSLError) -> str:
    """Say in an operator's words why TLS failed."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is refused: {error.verify_message}"
    reason = (
        (getattr(error, "reason", None) or "it closed the connection").lower().replace("_", " ")
    )
    if alert := re.search("alert (.*(?:certificate|unknown ca).*)", reason):
        return f"it refused our certificate: {alert[1]}"
    return f"TLS failed: {reason}"


def _trust(context: ssl.SSLContext, file: Path) -> None:
    # A peer's own certificate may be trusted, whoever signed it.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    with _loading(str(file), "is not a certificate in PEM form"):
        context.load_verify_locations(file)


def _identify(context: ssl.SSLContext, certificate: Path, key: Path) -> None:
    with _loading(f"{certificate} or {key}", "is not PEM, has a passphrase, or they are no pair"):
        context.load_cert_chain(certificate, key, password=b"")


@contextmanager
def _loading(what: str, fault: str) -> Iterator[None]:
    try:
        yield
    except ssl.SSLError as error:
        raise UsageError(f"{what} {fault}.") from error
    except OSError as error:
        raise UsageError(f"{what} cannot be read: {error.strerror}.") from error
