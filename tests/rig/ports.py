"""Ports for the tests' servers."""

import itertools
import os
import socket

_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_FIRST = 12000 + 2500 * (_WORKER % 8)
_PORTS = itertools.cycle(range(_FIRST, _FIRST + 2500))


def free_ports(count):
    """Each test process has its own, all below those that Linux gives to outgoing connections.

    One of those could be taken before its server has started, or while that is restarted.
    """
    return list(itertools.islice(filter(_is_free, _PORTS), count))


def _is_free(port):
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True
