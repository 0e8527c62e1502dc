"""The folder that holds received files and result objects. No name in it comes from a header."""

import fcntl
import os
import secrets
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from fundusd.errors import UsageError

JOBS_IN_A_FOLDER = 1000


class Spool:
    """Files are named relative to `root`, so the folder can be moved or restored elsewhere."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.database = root / "fundusd.sqlite3"
        self.photographs, self.results = root / "photographs", root / "results"
        self.incoming = root / "incoming" / secrets.token_hex(8)
        """This daemon's own, for files that have not yet arrived whole."""
        self._synced: set[Path] = set()

    @contextmanager
    def locked(self, *, shared: bool = False) -> Iterator[None]:
        """Make the folder, and keep a second daemon out of it unless both are to share it."""
        self.root.mkdir(0o700, parents=True, exist_ok=True)
        sync(self.root.parent)
        mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        with (self.root / "lock").open("a+") as lock:
            # `is_served` holds the lock for an instant, so one miss proves nothing.
            if not _lock(lock, mode):
                time.sleep(0.2)
            if not _lock(lock, mode):
                raise UsageError(f"Another fundusd is serving {self.root}.")
            for folder in (self.incoming.parent, self.photographs, self.results):
                self._make(folder)
            yield

    @contextmanager
    def receiving(self) -> Iterator[None]:
        """Make `incoming`, and clear those of dead daemons: none of that was acknowledged."""
        with ExitStack() as held:
            with (self.root / "starting").open("a") as turn:
                fcntl.flock(turn, fcntl.LOCK_EX)
                for folder in self.incoming.parent.iterdir():
                    if not _is_locked(folder / "lock"):
                        shutil.rmtree(folder, ignore_errors=True)
                self.incoming.mkdir(0o700)
                held.callback(shutil.rmtree, self.incoming, ignore_errors=True)
                _lock(held.enter_context((self.incoming / "lock").open("a")), fcntl.LOCK_EX)
            yield

    def is_served(self) -> bool:
        """Whether a daemon runs on this folder."""
        return _is_locked(self.root / "lock")

    def become_owner(self) -> None:
        """Files that root wrote would be out of the daemon's reach."""
        os.umask(0o077)
        owner = self.root.stat()
        if os.geteuid() == 0 and owner.st_uid != 0:
            os.chdir(self.root)
            os.setgroups([])
            os.setgid(owner.st_gid)
            os.setuid(owner.st_uid)

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.root).free

    def keep(self, arrived: Path, sender: str) -> str:
        """Move a received file into the spool, durably. Its name tells when and from whom."""
        now = time.time_ns()
        day = time.strftime("%Y%m%d", time.gmtime(now // 10**9))
        file = f"{now}-{secrets.token_hex(4)}-{sender.encode().hex()}.dcm"
        self._make(folder := self.photographs / day)
        sync(arrived)
        os.rename(arrived, f"{folder}/{file}")  # noqa: PTH104
        # The rename survives a power cut only once the directory is synced.
        sync(folder)
        return f"{self.photographs.name}/{day}/{file}"

    def write_objects(self, job_id: int, token: str, objects: dict[str, bytes]) -> dict[str, str]:
        """Write one attempt's objects, durably, under names that no other attempt has."""
        folder = self._results_of(job_id)
        self._make(folder)
        paths = {kind: folder / f"{job_id}-{token}-{kind}.dcm" for kind in objects}
        for kind, path in paths.items():
            path.write_bytes(objects[kind])
        for path in (*paths.values(), folder):
            sync(path)
        return {kind: self.name(path) for kind, path in paths.items()}

    def discard_objects(self, job_id: int, token: str) -> None:
        self.delete(map(self.name, self._results_of(job_id).glob(f"{job_id}-{token}-*")))

    def has(self, name: str) -> bool:
        return (self.root / name).exists()

    def delete(self, names: Iterable[str]) -> None:
        for name in names:
            (self.root / name).unlink(missing_ok=True)

    def name(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def _results_of(self, job_id: int) -> Path:
        return self.results / str(job_id // JOBS_IN_A_FOLDER)

    def _make(self, folder: Path) -> None:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if folder not in self._synced:
            sync(folder.parent)
            self._synced.add(folder)


def origin_of(path: Path) -> tuple[float, str]:
    """When and from whom a spool file came. One that was put there by hand has no sender."""
    with suppress(ValueError):
        nanoseconds, _, sender = path.stem.split("-")
        return int(nanoseconds) / 1e9, bytes.fromhex(sender).decode()
    return path.stat().st_mtime, ""


def token_of(path: Path) -> str:
    """The attempt that wrote a result object."""
    return path.name.partition("-")[2].partition("-")[0]


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _is_locked(path: Path) -> bool:
    with suppress(FileNotFoundError, NotADirectoryError), path.open("r+") as lock:
        return not _lock(lock, fcntl.LOCK_EX)
    return False


def _lock(file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
