"""Which camera took a photograph, and what it took last."""

from typing import NamedTuple

from sqlalchemy import false, select
from sqlalchemy.orm import aliased

from fundus_db.database import Database
from fundus_db.tables import Job


class Provenance(NamedTuple):
    """Where, when and by whom a photograph was taken. Each is a column of its job."""

    camera: str = ""
    station: str = ""
    serial_number: str = ""
    camera_model: str = ""
    institution: str = ""
    operator: str = ""
    study_date: str = ""
    accession_number: str = ""


def latest_live(database: Database, camera: str, day: str, seconds: float) -> Job | None:
    """The newest photograph that a camera has sent within `seconds`, of a study on `day`.

    One without a date is taken to be of that day. What was fetched, or came again, is not new.
    """
    earlier = aliased(Job)
    came_before = select(earlier.id).where(
        earlier.sop_instance_uid == Job.sop_instance_uid, earlier.id < Job.id
    )
    with database.read() as tx:
        recent = select(Job).where(
            Job.camera == camera,
            Job.pruned == false(),
            Job.received_at.between(tx.now - seconds, tx.now + seconds),
            Job.study_date.in_([day, ""]),
            ~Job.fetched,
            Job.copy_of.is_(None),
            Job.same_pixels_as.is_(None),
            # Under a known UID, it is new only once a worker has found another picture in it.
            ~came_before.exists() | Job.reuses_uid,
        )
        return tx.rows.scalar(recent.order_by(Job.received_at.desc(), Job.id.desc()).limit(1))
