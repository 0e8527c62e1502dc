"""Which photographs of a site's protocol a study lacks."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from fundus_db.tables import Job, JobState
from fundusd.config import Settings

if TYPE_CHECKING:
    from fundusd.analysis.result import Result


def view_of(result: "Result") -> str | None:
    """A photograph whose side is in dispute counts for neither eye."""
    side, field = result.side, result.landmarks.field
    return f"{side} {field}" if side and field in ("macula", "disc") else None


def missing_views(settings: Settings, study: Collection[Job]) -> list[str] | None:
    """None is no verdict: there is no protocol or no photograph, or one is still to be analysed."""
    jobs = [job for job in study if not job.corrected_by]
    taken = [
        job for job in jobs if job.verdict in ("ok", "ungradable") or job.state == JobState.FAILED
    ]
    wanted = dict.fromkeys(view for job in taken for view in settings.protocol_of(job.sender))
    missing: list[str] = [view for view in wanted if not any(job.view == view for job in jobs)]
    waiting = any(
        job.state in (JobState.QUEUED, JobState.RUNNING) and not job.replay for job in jobs
    )
    return None if not wanted or (missing and waiting) else missing
