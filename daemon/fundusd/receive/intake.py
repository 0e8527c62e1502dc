"""Turning a file into a job: on arrival, or when it is found in the spool without one."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from pydicom import Dataset
from xxhash import xxh3_128

from fundus_db import jobs, queries
from fundus_db.database import Database, DatabaseError
from fundus_db.jobs import NewJob
from fundus_db.tables import LIVE
from fundusd.config import Settings
from fundusd.errors import UnreadableError
from fundusd.header import header_side, patient_of, read_dicom, text
from fundusd.logs import log
from fundusd.store.routing import route_original
from fundusd.store.spool import Spool, origin_of

_LONGEST_TEXT = 256


class Intake:
    """Gives each file its place in the spool, its job, and its deliveries as an original."""

    def __init__(self, settings: Settings, spool: Spool, database: Database) -> None:
        self._settings, self._spool, self._database = settings, spool, database

    def take(
        self, arrived: Path, digest: str, header: Dataset, sender: str, priority: int = LIVE
    ) -> None:
        """Move a received file into the spool and queue its job. Both are on disk on return."""
        if self._database.shared and self._database.failing:
            # Fails before the file is kept, or each retry of an outage would leave one behind.
            self._database.ping()
        new = _job_for(arrived, digest, header, sender, priority)
        file = self._spool.keep(arrived, sender)
        try:
            self._record(new._replace(file=file), header)
        except DatabaseError:
            # The sender is told to try again, and still has its copy. In a shared spool, another
            # node may have adopted this one and answered that retry with it.
            if not self._database.shared:
                self._spool.delete([file])
            raise

    def adopt_orphans(self) -> None:
        """Give a job to each file that a kill or a restored backup left without one."""
        for folder in sorted(filter(Path.is_dir, self._spool.photographs.iterdir())):
            prefix = self._spool.name(folder)
            known = queries.files_under(self._database, prefix)
            for file in sorted(f"{prefix}/{name}" for name in os.listdir(folder)):  # noqa: PTH208
                if known.get(file):
                    # A prune was cut short between the row and the file.
                    self._spool.delete([file])
                elif file not in known and (path := self._spool.root / file).is_file():
                    with suppress(FileNotFoundError):  # Another node found it to be a retry.
                        self._adopt(path)

    def _adopt(self, path: Path) -> None:
        with path.open("rb") as stream:
            digest = hashlib.file_digest(stream, xxh3_128).hexdigest()
        try:
            header = read_dicom(path, pixels=False)
        except UnreadableError:
            header = Dataset()  # Its worker will fail the job, and name the cause.
        received_at, sender = origin_of(path)
        new = _job_for(path, digest, header, sender, LIVE)
        self._record(new._replace(file=self._spool.name(path)), header, received_at)

    def _record(self, new: NewJob, header: Dataset, adopted_from: float | None = None) -> None:
        forwards = route_original(self._settings, new, header)
        job = jobs.add(self._database, new, forwards, self._spool.has, adopted_from)
        step = "received" if adopted_from is None else "adopted"
        if job.file != new.file:
            self._spool.delete([new.file])
            step = "received again"
        log.info(step, job=job.id, sender=new.sender, bytes=new.size)


def _job_for(path: Path, digest: str, header: Dataset, sender: str, priority: int) -> NewJob:
    """Describe a file for the queue, all but its name in the spool."""

    def brief(keyword: str) -> str:
        # PostgreSQL cannot store a null character.
        return text(header, keyword)[:_LONGEST_TEXT].replace("\0", "\ufffd")

    return NewJob(
        file="",
        digest=digest,
        size=path.stat().st_size,
        sender=sender,
        priority=priority,
        sop_instance_uid=brief("SOPInstanceUID"),
        study_instance_uid=brief("StudyInstanceUID"),
        patient_id=brief("PatientID"),
        patient_name=brief("PatientName"),
        identity=_identity(header),
    )


def _identity(header: Dataset) -> str:
    parts = *patient_of(header), text(header, "StudyInstanceUID"), header_side(header)
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]
