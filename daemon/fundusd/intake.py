"""Turning a file into a job: on arrival, or when it is found in the spool without one."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from pydicom import Dataset
from xxhash import xxh3_128

from fundus_db import jobs, queries
from fundus_db.database import Database, DatabaseError
from fundus_db.tables import LIVE, Job
from fundusd.config import Settings
from fundusd.dicom.read import header_side, patient_of, read_dicom, text
from fundusd.errors import UnreadableError
from fundusd.logs import log
from fundusd.routing import route_original
from fundusd.spool import Spool, origin_of

_LONGEST_TEXT = 256


class Intake:
    def __init__(self, settings: Settings, spool: Spool, database: Database) -> None:
        self._settings, self._spool, self._database = settings, spool, database

    def take(
        self, arrived: Path, digest: str, header: Dataset, sender: str, priority: int = LIVE
    ) -> Job:
        """When this returns, file and job are both on disk."""
        if self._database.shared and self._database.failing:
            # Fails before the file is kept, or each retry of an outage would leave one behind.
            self._database.ping()
        file = self._spool.keep(arrived, sender)
        try:
            return self._record(file, digest, header, sender, priority=priority)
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
        self._record(self._spool.name(path), digest, header, sender, adopted_from=received_at)

    def _record(
        self,
        file: str,
        digest: str,
        header: Dataset,
        sender: str,
        adopted_from: float | None = None,
        priority: int = LIVE,
    ) -> Job:
        def brief(keyword: str) -> str:
            # PostgreSQL cannot store a null character.
            return text(header, keyword)[:_LONGEST_TEXT].replace("\0", "\ufffd")

        new = Job(
            file=file,
            digest=digest,
            size=(self._spool.root / file).stat().st_size,
            received_at=adopted_from,
            sender=sender,
            priority=priority,
            sop_instance_uid=brief("SOPInstanceUID"),
            study_instance_uid=brief("StudyInstanceUID"),
            patient_id=brief("PatientID"),
            patient_name=brief("PatientName"),
            identity=_identity(header),
        )
        forwards = route_original(self._settings, new, header)
        adopted = adopted_from is not None
        job = jobs.add(self._database, new, forwards, self._spool.has, adopted=adopted)
        if job.file != file:
            self._spool.delete([file])
        step = "received again" if job.file != file else "adopted" if adopted else "received"
        log.info(step, job=job.id, sender=sender, bytes=job.size)
        return job


def _identity(header: Dataset) -> str:
    parts = *patient_of(header), text(header, "StudyInstanceUID"), header_side(header)
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]
