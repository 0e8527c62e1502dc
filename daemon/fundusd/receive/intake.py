"""Turning a file into a job: on arrival, or when it is found in the spool without one."""

from pathlib import Path

from pydicom import Dataset

from fundus_db import arrivals
from fundus_db.arrivals import NewJob
from fundus_db.database import Database, DatabaseError
from fundus_db.tables import LIVE
from fundusd.config import Settings
from fundusd.errors import UnreadableError
from fundusd.header import read_dicom, text
from fundusd.logs import log
from fundusd.store import digests, tidying
from fundusd.store.database import read_key
from fundusd.store.provenance import provenance_of
from fundusd.store.routing import route_original
from fundusd.store.spool import Spool, is_spool_name, origin_of

_LONGEST_TEXT = 256


class Intake:
    """Gives each file its place in the spool, its job, and its deliveries as an original."""

    def __init__(self, settings: Settings, spool: Spool, database: Database) -> None:
        self._settings, self._spool, self._database = settings, spool, database
        self._key = read_key(spool)

    def take(
        self, arrived: Path, digest: str, header: Dataset, sender: str, priority: int = LIVE
    ) -> None:
        """Move a received file into the spool and queue its job. Both are on disk on return."""
        if self._database.shared and self._database.failing:
            # Fails before the file is kept, or each retry of an outage would leave one behind.
            self._database.ping()
        new = self._job_for(arrived, digest, header, sender, priority)
        file = self._spool.keep(arrived, sender)
        try:
            self._record(new._replace(file=file), header)
        except DatabaseError:
            # The sender is told to try again, and still has its copy. In a shared spool, another
            # node may have adopted this one and answered that retry with it.
            if not self._database.shared:
                self._spool.delete([file])
            raise

    def adopt_orphans(self, older_than: float = 0) -> None:
        """Give a job to each file that a kill or a restored backup left without one."""
        strays = tidying.adopt_orphans(self._spool, self._database, self._adopt, older_than)
        for folder, count in strays.items():
            # A person chose their names, which may be patients'.
            log.warning("passed over", folder=folder, files=count, hint="fundusd check names them")

    def _adopt(self, path: Path) -> None:
        if not is_spool_name(path):
            path = self._spool.root / self._spool.keep(path, "", max(0, path.stat().st_mtime_ns))
        try:
            header = read_dicom(path, pixels=False)
        except UnreadableError:
            header = Dataset()  # Its worker will fail the job, and name the cause.
        received_at, sender = origin_of(path)
        new = self._job_for(path, digests.file_digest(path), header, sender, LIVE)
        self._record(new._replace(file=self._spool.name(path)), header, received_at)

    def _record(self, new: NewJob, header: Dataset, adopted_from: float | None = None) -> None:
        def mend(file: str) -> bool:
            if damaged := self._spool.damage(file, new.digest):
                self._spool.take_copy(self._spool.root / new.file, file, new.digest)
            return bool(damaged)

        forwards = route_original(self._settings, new, header)
        job = arrivals.add(self._database, new, forwards, mend, adopted_from)
        step = "received" if adopted_from is None else "adopted"
        if job.file != new.file:
            self._spool.delete([new.file])
            step = "received again"
        log.info(step, job=job.id, sender=new.sender, bytes=new.size)

    def _job_for(
        self, path: Path, digest: str, header: Dataset, sender: str, priority: int
    ) -> NewJob:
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
            identity=digests.identity(self._key, header),
            demographics=digests.demographics(self._key, header),
            provenance=provenance_of(sender, header),
        )
