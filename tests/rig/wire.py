"""The bytes of PS3.8, for callers that no toolkit would let a test be."""

import socket
import struct
from contextlib import contextmanager

from tests.rig.peer import VERIFICATION

IMPLICIT, EXPLICIT = "1.2.840.10008.1.2", "1.2.840.10008.1.2.1"
ACCEPTED, REJECTED, DATA, ABORT = 2, 3, 4, 7
RELEASE = b"\5\0\0\0\0\4\0\0\0\0"


def pdu(kind, body):
    return struct.pack(">BxI", kind, len(body)) + body


def item(kind, value):
    value = value.encode() if isinstance(value, str) else value
    return struct.pack(">BxH", kind, len(value)) + value


def request(
    contexts=((VERIFICATION, IMPLICIT),), calling=b"CAMERA", called=b"FUNDUSD", user=b"", version=1
):
    """An A-ASSOCIATE-RQ. Its contexts, numbered 1, 3, 5, are each a class and its syntaxes."""
    items = item(0x10, "1.2.840.10008.3.1.1.1")
    for number, (sop_class, *syntaxes) in enumerate(contexts):
        offer = item(0x30, sop_class) + b"".join(item(0x40, one) for one in syntaxes)
        items += item(0x20, bytes([2 * number + 1, 0, 0, 0]) + offer)
    items += item(0x50, item(0x51, (16384).to_bytes(4)) + item(0x52, "2.25.1") + user)
    titles = called.ljust(16) + calling.ljust(16)
    return pdu(1, struct.pack(">H2x", version) + titles + bytes(32) + items)


def fragment(content, *, command=False, last=True, context=1):
    return pdu(DATA, struct.pack(">IBB", len(content) + 2, context, command + 2 * last) + content)


def command(field, sop_class, instance=None):
    """A request's command set. One that names an instance has a data set to follow."""
    values = {2: sop_class, 0x100: field, 0x110: 1, 0x700: 0, 0x800: 1 if instance else 0x101}
    body = b""
    for element, value in (values | ({0x1000: instance} if instance else {})).items():
        data = value.encode() if isinstance(value, str) else value.to_bytes(2, "little")
        data += bytes(len(data) % 2)
        body += struct.pack("<HHI", 0, element, len(data)) + data
    return struct.pack("<HHII", 0, 0, 4, len(body)) + body


ECHO = fragment(command(0x30, VERIFICATION), command=True)


@contextmanager
def line(port, source="127.0.0.1", timeout=30):
    with socket.create_connection(("127.0.0.1", port), timeout, (source, 0)) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        yield connection


def answer(connection):
    """The next PDU, or nothing if the connection has ended."""
    data, size = b"", 6
    try:
        while len(data) < size and (more := connection.recv(size - len(data))):
            data += more
            size = 6 + int.from_bytes(data[2:6]) if len(data) >= 6 else 6
    except ConnectionError:
        return b""
    return data


def ask(connection, message):
    connection.sendall(message)
    return answer(connection)


def status(reply):
    """Of a response that came in one PDU."""
    at = reply.index(b"\0\0\0\x09\2\0\0\0") + 8
    return int.from_bytes(reply[at : at + 2], "little")
