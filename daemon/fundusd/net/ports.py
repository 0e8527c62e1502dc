"""Taking a TCP port."""

import os
import socket
from contextlib import ExitStack

from fundusd.errors import UsageError


def bind(host: str, port: int, section: str) -> socket.socket:
    """Return a listening socket. `section` is where the settings name its address."""
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise cannot_listen(host, port, section, error) from error


def cannot_listen(host: str, port: int, section: str, error: OSError) -> UsageError:
    """Return the error that tells an operator why a port could not be taken."""
    cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
    return UsageError(f"Cannot listen on {host} port {port}, as [{section}] asks: {cause}.")


def free_ports(count: int) -> list[int]:
    """Loopback ports that nothing holds just now."""
    with ExitStack() as held:
        lines = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [line.getsockname()[1] for line in lines]


def addresses_of(host: str) -> list[str]:
    """Look up a host's addresses. One that cannot be found has none."""
    try:
        return [
            str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
        ]
    except (OSError, UnicodeError):
        return []
