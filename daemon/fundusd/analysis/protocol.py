"""The verdict on a visit: which fields of a site's protocol have an adequate photograph."""

from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

from fundus_db.jobs import Grade
from fundus_db.tables import Concern, Job, JobState
from fundusd.config import Settings


class Field(NamedTuple):
    """One field of a visit and its best photograph, or a photograph that fits no field."""

    view: str | None
    state: Literal["adequate", "retake", "missing", "checking"]
    job: Job | None = None


def adequate_for(settings: Settings, photograph: Job | Grade) -> list[str]:
    """The fields for which a photograph counts. One without a quality goes by its field alone."""
    if photograph.clear is False and not settings.analysis.position_only:
        return []
    return photograph.covers.split(",") if photograph.covers else []


def missing_views(settings: Settings, study: Collection[Job]) -> list[str] | None:
    """The protocol's fields that have no adequate photograph.

    None is no verdict: there is no protocol or no photograph, or one is still to be analysed.
    """
    jobs = [job for job in study if not job.corrected_by]
    wanted = _wanted(settings, filter(_is_photograph, jobs))
    have = {view for job in jobs for view in adequate_for(settings, job)}
    missing = [view for view in wanted if view not in have]
    return None if not wanted or (missing and any(map(_is_waiting, jobs))) else missing


def retakes_settled(
    settings: Settings, study: Collection[Job], job_id: int, new: Grade
) -> list[int]:
    """The earlier jobs that need be taken again no more, now that one has this adequate grade.

    They are those of its eye, and all of them once the protocol is met.
    """
    jobs = [job for job in study if not job.corrected_by]
    if not any(job.id == job_id for job in jobs):
        return []
    others = [job for job in jobs if job.id != job_id]
    have = {view for one in others for view in adequate_for(settings, one)}
    wanted = _wanted(settings, jobs)
    is_met = wanted and have.union(adequate_for(settings, new)).issuperset(wanted)
    return [
        job.id
        for job in others
        if job.id < job_id and job.concern == Concern.RETAKE and (is_met or job.side == new.side)
    ]


def fields_of(settings: Settings, study: Collection[Job]) -> list[Field]:
    """Lay out a visit for its photographer: each field, then the photographs that fit none.

    Without a protocol, the fields are those that were taken.
    """
    jobs = sorted(
        (job for job in study if not job.corrected_by and (job.verdict or not job.copy_of)),
        key=lambda job: -job.id,
    )
    protocol = _wanted(settings, jobs)
    aimed = {job.view for job in jobs if job.view and job.positioned is not False}
    fields = [_best(settings, view, jobs) for view in protocol or sorted(aimed, reverse=True)]
    if protocol and all(field.state == "adequate" for field in fields):
        return fields
    shown, later = {field.job.id for field in fields if field.job}, set[str | None]()
    for job in jobs:
        if _is_waiting(job):
            fields.append(Field(None, "checking", job))
        elif job.verdict or job.state == JobState.FAILED:
            has_place = job.id in shown or any(
                field.view == job.view for field in fields if job.view
            )
            is_spare = job.positioned is not False and adequate_for(settings, job)
            if not (has_place or is_spare or job.side in later):
                fields.append(Field(None, "retake", job))
            later.update((job.side, None))
    return fields


def _best(settings: Settings, view: str, newest_first: list[Job]) -> Field:
    for job in newest_first:
        if view in adequate_for(settings, job):
            return Field(view, "adequate", job)
    for job in newest_first:
        if view in (job.view, *(job.covers or "").split(",")):
            return Field(view, "retake", job)
    return Field(view, "missing")


def _wanted(settings: Settings, jobs: Iterable[Job]) -> list[str]:
    views = (view for job in jobs for view in settings.protocol_of(job.sender, job.camera))
    return list(dict.fromkeys(views))


def _is_photograph(job: Job) -> bool:
    return job.verdict in ("ok", "ungradable") or job.state == JobState.FAILED


def _is_waiting(job: Job) -> bool:
    return job.state in (JobState.QUEUED, JobState.RUNNING) and not job.replay
