"""The folder that holds received files and result objects. No name in it comes from a header."""

import fcntl
import os
import pwd
import re
import secrets
import shutil
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from fundusd.errors import UsageError
from fundusd.store.digests import file_digest

JOBS_IN_A_FOLDER = 1000
INSTALLATION, KEY, POSTGRESQL, CATCH_UP = "installation", "key", "postgresql", "catch-up.json"
"""Small files that outlive the database."""
PRUNED = "pruned.txt"
"""The names of the photographs that have been pruned, so that a restore brings none back."""
REPLACED = "replaced"
"""The folder into which a restore moves the database that it replaces."""
STARTED = "starting"
"""A file that each receiver locks and touches when it starts."""
_SPARE_FILES, _SPARE_BYTES = [f"spare-{number}" for number in range(4)], 2 * 2**20


class Spool:
    """The storage directory, or a backup of it.

    Files are named relative to `root`, so the folder can be moved or restored elsewhere.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.database = root / "fundusd.sqlite3"
        self.photographs, self.results = root / "photographs", root / "results"
        self.incoming = root / "incoming" / secrets.token_hex(8)
        """This daemon's own, for files that have not yet arrived whole."""
        self._synced: set[Path] = set()
        self._incoming_lock, self._making_incoming = ExitStack(), threading.Lock()

    @contextmanager
    def locked(self, *, shared: bool = False) -> Iterator[None]:
        """Make the folder, and keep a second daemon out of it unless both are to share it."""
        self.root.mkdir(0o700, parents=True, exist_ok=True)
        sync(self.root.parent)
        mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        with (self.root / "lock").open("a+") as lock:
            # `is_served` holds the lock for an instant, so one miss proves nothing.
            if not try_lock(lock, mode):
                time.sleep(0.2)
            if not try_lock(lock, mode):
                raise UsageError(f"Another fundusd is serving {self.root}.")
            for folder in (self.incoming.parent, self.photographs, self.results):
                self._make(folder)
            yield

    @contextmanager
    def receiving(self) -> Iterator[None]:
        """Make `incoming`, and clear those of dead daemons: none of that was acknowledged."""
        with (self.root / STARTED).open("a") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            os.utime(turn.fileno())
            for folder in self.incoming.parent.glob("*"):
                if not _is_locked(folder / "lock"):
                    shutil.rmtree(folder, ignore_errors=True)
            self.make_incoming()
        try:
            yield
        finally:
            shutil.rmtree(self.incoming, ignore_errors=True)
            self._incoming_lock.close()

    def make_incoming(self) -> None:
        """Make and lock `incoming` if it is not there, as after someone has tidied it away."""
        with self._making_incoming:
            if not (lock := self.incoming / "lock").exists():
                self._incoming_lock.close()
                self.incoming.mkdir(0o700, parents=True, exist_ok=True)
                try_lock(self._incoming_lock.enter_context(lock.open("a")))

    def is_served(self) -> bool:
        """Whether a daemon runs on this folder."""
        return _is_locked(self.root / "lock")

    def become_owner(self) -> None:
        """If this is root, become the folder's owner, who could not use files that root wrote."""
        os.umask(0o077)
        owner = self.root.stat()
        if os.geteuid() == 0 and owner.st_uid != 0:
            os.chdir(self.root)
            os.setgroups([])
            os.setgid(owner.st_gid)
            os.setuid(owner.st_uid)
            # libpq looks for certificates there, and gives up where it may not look.
            os.environ["HOME"] = str(self.root)
            with suppress(KeyError):
                os.environ["HOME"] = pwd.getpwuid(owner.st_uid).pw_dir
            if not all(os.access(file, os.R_OK) for file in (os.__file__, __file__)):
                raise UsageError(
                    f"This runs as the owner of {self.root}, who cannot read {os.__file__} or "
                    f"{__file__}. Install Python and fundusd where that user can."
                )

    def give_to_owner(self, paths: Iterable[Path]) -> None:
        """If this is root, hand files that it has made to the folder's owner."""
        owner = self.root.stat()
        if os.geteuid() == 0 and owner.st_uid != 0:
            for path in paths:
                os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)

    def free_bytes(self) -> int:
        """The room that is left on the disk."""
        return shutil.disk_usage(self.root).free

    def free_files(self) -> float:
        """How many more files the disk has inodes for. Some file systems have no limit."""
        disk = os.statvfs(self.root)
        return disk.f_favail if disk.f_files else float("inf")

    def keep_spare_room(self) -> None:
        """Set a little of the disk aside, so that a prune can run when all the rest is full."""
        for path in (self.root / name for name in _SPARE_FILES if not self.has(name)):
            if self.free_bytes() > 8 * _SPARE_BYTES and self.free_files() > 32:
                # Random, since a file system may compress it.
                path.write_bytes(os.urandom(_SPARE_BYTES))
                self.give_to_owner([path])

    def use_spare_room(self) -> None:
        """Give up what was set aside, if the disk has less than that left."""
        if self.free_bytes() < len(_SPARE_FILES) * _SPARE_BYTES or self.free_files() < 8:
            self.delete(_SPARE_FILES)

    def keep(self, arrived: Path, sender: str, now: int | None = None) -> str:
        """Move a received file into the spool, durably. Its name tells when and from whom."""
        now = time.time_ns() if now is None else now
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
        """Delete what one attempt wrote."""
        self.delete(map(self.name, self._results_of(job_id).glob(f"{job_id}-{token}-*")))

    def has(self, name: str) -> bool:
        """Whether a file is there, sound or not."""
        return (self.root / name).exists()

    def damage(self, name: str, digest: str) -> str | None:
        """What is wrong with a stored file, if anything. With no digest, it need only be there."""
        path = self.root / name
        try:
            if not path.stat().st_size:
                return "is empty"
            return "is damaged" if file_digest(path) != digest and digest else None
        except FileNotFoundError:
            return "is missing"
        except OSError as error:
            return f"cannot be read: {error.strerror}"

    def take_copy(self, source: Path, name: str, digest: str = "", *, durably: bool = True) -> None:
        """Copy a file in. It gets its name, in place of any other, once it has proved whole."""
        path = self.root / name
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        draft = self.root / f"{secrets.token_hex(8)}.partial"
        try:
            shutil.copyfile(source, draft)
            draft.chmod(0o600)
            if digest and file_digest(draft) != digest:
                raise OSError(f"The copy of {name} in {self.root} differs from its source")
            if durably:
                sync(draft)
            draft.replace(path)
            if durably:
                sync(path.parent)
        finally:
            draft.unlink(missing_ok=True)

    def write_once(self, name: str, content: str) -> str:
        """Write a small file durably unless it is there already, and return what it holds."""
        if not (path := self.root / name).exists():
            # Unlike a rename, a link never replaces what another node has written.
            with self._draft(content) as draft, suppress(FileExistsError):
                path.hardlink_to(draft)
        return path.read_text()

    def add_to_pruned(self, names: Iterable[str]) -> None:
        """Note durably that these files were pruned. Only the spool's own names are kept."""
        path = self.root / PRUNED
        path.touch(0o600)
        self.give_to_owner([path])
        with path.open("a") as file:
            # Each starts a line, so that one which a full disk cut short spoils no other.
            file.write("".join(f"\n{name}" for name in names if is_spool_name(Path(name))))
        sync(path)

    def pruned(self) -> set[str]:
        """The names of the photographs that have been pruned."""
        with suppress(FileNotFoundError):
            return set((self.root / PRUNED).read_text(errors="replace").splitlines())
        return set()

    def write_anew(self, name: str, content: str) -> None:
        """Write a small file durably, whole or not at all."""
        with self._draft(content) as draft:
            draft.replace(self.root / name)

    @contextmanager
    def _draft(self, content: str) -> Iterator[Path]:
        draft = self.root / f"{secrets.token_hex(8)}.partial"
        try:
            draft.touch(0o600)
            draft.write_text(content)
            self.give_to_owner([draft])
            sync(draft)
            yield draft
        finally:
            draft.unlink(missing_ok=True)
        sync(self.root)

    def delete(self, names: Iterable[str]) -> None:
        """Delete those of these files that are there."""
        for name in names:
            (self.root / name).unlink(missing_ok=True)

    def name(self, path: Path) -> str:
        """What the queue calls a file."""
        return path.relative_to(self.root).as_posix()

    def _results_of(self, job_id: int) -> Path:
        return self.results / str(job_id // JOBS_IN_A_FOLDER)

    def _make(self, folder: Path) -> None:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if folder not in self._synced:
            sync(folder.parent)
            self._synced.add(folder)


def is_spool_name(path: Path) -> bool:
    """Whether `Spool.keep` gave a photograph its name, and no person did."""
    return bool(re.fullmatch(r"[0-9]{1,19}-[0-9a-f]{8}-([0-9a-f]{2})*\.dcm", path.name))


def origin_of(path: Path) -> tuple[float, str]:
    """When and from whom a photograph came, by the name that `Spool.keep` gave it."""
    nanoseconds, _, sender = path.stem.split("-")
    return int(nanoseconds) / 1e9, bytes.fromhex(sender).decode(errors="replace")


def token_of(path: Path) -> str:
    """The attempt that wrote a result object."""
    return path.name.partition("-")[2].partition("-")[0]


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _is_locked(path: Path) -> bool:
    with suppress(FileNotFoundError, NotADirectoryError), path.open("r+") as lock:
        return not try_lock(lock, fcntl.LOCK_EX)
    return False


def try_lock(file: IO[str], mode: int = fcntl.LOCK_EX) -> bool:
    """Lock a file until it is closed. False if another holds it."""
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
