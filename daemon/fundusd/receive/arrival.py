"""A data set on its way from the socket to the disk."""

import errno
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from xxhash import xxh3_128

from fundusd.errors import TooLargeError
from fundusd.limits import check_bytes

_ROOM_CHECK_BYTES = 8 * 2**20
_FLOW_BYTES = 2**20


class Arrival:
    """Stands in for the temporary file into which pynetdicom writes.

    When it cannot take more it swallows the rest, so that the sender gets a status that names the
    cause, and not a broken connection.
    """

    def __init__(self, folder: Path, has_room: Callable[[], bool], *, may_wait: bool) -> None:
        """A file that `may_wait` for a worker gives its memory back, for the next to arrive in."""
        self.path = folder / secrets.token_hex(8)
        self.name = str(self.path)
        self.file = self
        self.refusal: str | None = None
        self.digest = xxh3_128()
        self._has_room, self._may_wait = has_room, may_wait
        self._size = self._next_check = self._flowing = 0
        self._stream: BinaryIO | None = None

    def write(self, data: bytes) -> None:
        if self.refusal:
            return
        self._size += len(data)
        with self._refusing():
            check_bytes(self._size)
            if self._size > self._next_check:
                self._next_check = self._size + _ROOM_CHECK_BYTES
                if not self._has_room():
                    raise OSError(errno.ENOSPC, "the disk is nearly full")
            self._stream = self._stream or self.path.open("xb", _FLOW_BYTES)
            self._stream.write(data)
            self.digest.update(data)
        if self._size - self._flowing > _FLOW_BYTES:
            self.flow()

    def flow(self) -> None:
        """Set the disk writing what has come, so that the sync finds little left."""
        if self._stream:
            with self._refusing():
                self._stream.flush()
                # This starts writing the pages that are new, and drops those that are written.
                start = 0 if self._may_wait else self._flowing
                os.posix_fadvise(self._stream.fileno(), start, 0, os.POSIX_FADV_DONTNEED)
                self._flowing = self._size

    def flush(self) -> None:
        """pynetdicom asks for this after each piece, which is too often. See `flow`."""

    def close(self) -> None:
        stream, self._stream = self._stream, None
        if stream:
            with suppress(OSError), stream:
                if self._may_wait:
                    os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def discard(self) -> None:
        self.close()
        self.path.unlink(missing_ok=True)

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, TooLargeError) as error:
            self.refusal = getattr(error, "strerror", None) or str(error)
            self.discard()
