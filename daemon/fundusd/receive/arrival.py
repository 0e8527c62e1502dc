"""A data set on its way from the socket to the disk."""

import errno
import secrets
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from xxhash import xxh3_128

from fundusd.errors import TooLargeError
from fundusd.limits import check_bytes

_ROOM_CHECK_BYTES = 8 * 2**20


class Arrival:
    """The file into which pynetdicom writes one data set, digested as it comes.

    When it cannot take more it swallows the rest, so that the sender gets a status that names the
    cause, and not a broken connection.
    """

    def __init__(self, folder: Path, has_room: Callable[[], bool]) -> None:
        self.path = folder / secrets.token_hex(8)
        self.name, self.file = str(self.path), self  # As on a `NamedTemporaryFile`.
        self.refusal: str | None = None
        self.digest = xxh3_128()
        self._has_room = has_room
        self._size = self._next_check = 0
        self._stream: BinaryIO | None = None

    def write(self, data: bytes) -> None:
        """Append to the file, or else delete it and set `refusal`."""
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
        except (OSError, TooLargeError) as error:
            self.refusal = getattr(error, "strerror", None) or str(error)
            self.discard()

    def flush(self) -> None:
        """Do nothing, since `write` holds nothing back."""

    def close(self) -> None:
        """Close the file, and keep it."""
        if self._stream:
            with suppress(OSError):
                self._stream.close()

    def discard(self) -> None:
        """Close the file, and delete it unless it has been moved into the spool."""
        self.close()
        self.path.unlink(missing_ok=True)
