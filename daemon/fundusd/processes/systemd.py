"""Notices to systemd, as sd_notify(3) describes them. Without systemd they go nowhere."""

import os
import re
import socket
from contextlib import suppress


def notify(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
            line.sendto(message.encode(), socket.MSG_DONTWAIT, re.sub("^@", "\0", address))
