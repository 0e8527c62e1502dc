"""A data set on its way from the socket to the disk."""

import errno
import os
import secrets
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from xxhash import xxh3_128

from fundusd.errors import TooLargeError
from fundusd.limits import check_bytes

_ROOM_CHECK_BYTES = 8 * 2**20
_FLOW_BYTES = 2**18


class Arrival:
    """Stands in for the temporary file into which pynetdicom writes.

    When it cannot take more it swallows the rest, so that the sender gets a status that names the
    cause, and not a broken connection.
    """

    def __init__(self, folder: Path, has_room: Callable[[], bool]) -> None:
        self.path = folder / secrets.token_hex(8)
        self.name = str(self.path)
        self.file = self
        self.refusal: str | None = None
        self.digest = xxh3_128()
        self._has_room = has_room
        self._size = self._next_check = self._flowing = 0
        self._stream: BinaryIO | None = None

    def write(self, data: bytes) -> None:
        if self.refusal:
            return
        self._size += len(data)
        try:
            check_bytes(self._size)
            if self._size > self._next_check:
                self._next_check = self._size + _ROOM_CHECK_BYTES
                if not self._has_room():
                    raise OSError(errno.ENOSPC, "the disk is nearly full")
            self._stream = self._stream or self.path.open("xb")
            self._stream.write(data)
            self._stream.flush()
            self.digest.update(data)
            if (waiting := self._size - self._flowing) > _FLOW_BYTES:
                # This sets the disk writing while more arrives, so that the sync finds little left.
                os.posix_fadvise(
                    self._stream.fileno(), self._flowing, waiting, os.POSIX_FADV_DONTNEED
                )
                self._flowing = self._size
        except (OSError, TooLargeError) as error:
            self.refusal = getattr(error, "strerror", None) or str(error)
            self.discard()

    def flush(self) -> None:
        """Each write is flushed already."""

    def close(self) -> None:
        if self._stream:
            with suppress(OSError):
                self._stream.close()

    def discard(self) -> None:
        self.close()
        self.path.unlink(missing_ok=True)
