"""Jobs by patient and by study."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection

from sqlalchemy import bindparam, func, select
from sqlalchemy.orm import aliased

from fundus_db.database import Database
from fundus_db.tables import Concern, Job

StudyKey = tuple[str, str]
"""A Study Instance UID and a Patient ID."""
_own = aliased(Job)
_EARLIER_CONCERNS = select(Job.concern).where(
    _own.id == bindparam("job"),
    Job.study_instance_uid == func.nullif(_own.study_instance_uid, ""),
    Job.id < _own.id,
)


def name_key(name: str) -> str:
    """A name without case, accents or punctuation: `Müller^Jo` and `muller, jo` give the same."""
    letters = unicodedata.normalize("NFKD", name.casefold())
    return " ".join(re.findall(r"\w+", "".join(c for c in letters if not unicodedata.combining(c))))


def search(database: Database, words: str, most: int) -> list[int]:
    """Jobs with this Patient ID, study or instance UID, or with a name that starts so."""
    tests = [
        column == words for column in (Job.patient_id, Job.study_instance_uid, Job.sop_instance_uid)
    ]
    if start := name_key(words):
        tests.append((Job.name_key >= start) & (Job.name_key < start + "\U0010ffff"))
    with database.read() as tx:
        found = (tx.run(select(Job.id).where(test).limit(most)).scalars() for test in tests)
        return list(dict.fromkeys(job for jobs in found for job in jobs))[:most]


def jobs_of_studies(database: Database, jobs: Collection[Job]) -> dict[StudyKey, list[Job]]:
    """Every job, without its deliveries, of the studies that these jobs are in.

    Two patients under one study's UID are two studies. A pruned job has lost its patient, and
    counts for either.
    """
    keys = {study_key(job) for job in jobs}
    query = select(Job).where(Job.study_instance_uid.in_({uid for uid, _ in keys if uid}))
    by_uid = defaultdict(list)
    with database.read() as tx:
        for job in tx.rows.scalars(query):
            by_uid[job.study_instance_uid].append(job)
    return {
        (uid, patient): [job for job in by_uid[uid] if job.pruned or job.patient_id == patient]
        for uid, patient in keys
    }


def place_in_study(database: Database, job: int) -> int:
    """Count the files that came under this job's study UID, up to its own, pruned or not."""
    own = aliased(Job)
    study = select(func.nullif(own.study_instance_uid, "")).where(own.id == job).scalar_subquery()
    earlier = select(func.count()).where(Job.study_instance_uid == study, Job.id < job)
    with database.read() as tx:
        return int(tx.run(earlier).scalar_one()) + 1


def study_with_retakes_due(database: Database, job: int) -> list[Job]:
    """The jobs of this job's study and patient, if an earlier one is to be taken again."""
    with database.read() as tx:
        if Concern.RETAKE not in tx.run(_EARLIER_CONCERNS, job=job).scalars().all():
            return []
        own = tx.rows.get_one(Job, job)
    return jobs_of_studies(database, [own])[study_key(own)]


def study_key(job: Job) -> StudyKey:
    """What the jobs of one study have in common."""
    return job.study_instance_uid, job.patient_id


def instances_of_study(database: Database, uid: str, patient: str) -> set[str]:
    """The SOP Instance UIDs that have come under this study and patient, or are pruned."""
    query = select(Job.sop_instance_uid, Job.patient_id, Job.files_deleted).where(
        Job.study_instance_uid == uid
    )
    with database.read() as tx:
        return {one for one, whose, pruned in tx.run(query) if pruned or whose == patient}


def has_arrived(database: Database, uid: str, study: StudyKey, since: float | None) -> bool:
    """Whether an instance has been pruned, or has come under this study and patient `since`."""
    with database.read() as tx:
        return any(
            job.files_deleted
            or (study_key(job) == study and since is not None and job.received_at >= since)
            for job in tx.rows.scalars(select(Job).where(Job.sop_instance_uid == uid))
        )
