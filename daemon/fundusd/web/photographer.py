"""The photographer's page: the visit that is under way at one camera."""

import hashlib
from datetime import datetime
from importlib.resources import files

from starlette.responses import Response

from fundus_db import cameras, studies, tallies
from fundus_db.tables import Job
from fundusd.analysis.protocol import Field, fields_of
from fundusd.web.site import Site
from fundusd.web.visit import Page, Visit

SHOWN_SECONDS = 600
_MOST_LISTED = 1000


def camera_list(visit: Visit) -> Response:
    """The cameras, each leading to its photographer's page."""
    database = visit.site.database
    tallies.count_due(database)
    names = {name for _, name in tallies.recent_cameras(database, _MOST_LISTED)}
    names.update(camera.name for camera in visit.site.settings.cameras)
    return visit.page("cameras", (), cameras=sorted(names))


def camera(visit: Visit) -> Response:
    """A camera's latest visit; or 204 if that is as the page which asks has `shown` it."""
    name = visit.request.path_params["camera"].replace("\0", "")
    latest, study = _latest_study(visit.site, name)
    fields = fields_of(visit.site.settings, study)
    tiles = [(field, _advice(field)) for field in fields]
    health = visit.site.health().status
    seen = [(f.view, f.state, f.job and (f.job.id, f.job.replay)) for f in fields]
    version = hashlib.sha256(repr((latest and latest.id, seen, health)).encode()).hexdigest()[:16]
    if visit.request.query_params.get("shown") == version:
        return Response(status_code=204)
    return visit.page(
        "camera",
        study,
        camera=name,
        latest=latest,
        tiles=tiles,
        states=[field.state for field in fields],
        judged=bool(latest and visit.site.settings.protocol_of(latest.sender, name)),
        version=version,
    )


def _latest_study(site: Site, name: str) -> tuple[Job | None, list[Job]]:
    """The newest photograph, and those of its study that are surely the same patient's."""
    today = f"{datetime.now().astimezone():%Y%m%d}"
    latest = cameras.latest_live(site.database, name, today, SHOWN_SECONDS)
    if latest is None or latest.corrected_by:
        return None, []
    study = studies.jobs_of_studies(site.database, [latest])[studies.study_key(latest)] or [latest]
    whose = latest.sender, latest.patient_name, latest.demographics
    return latest, [
        job
        for job in study
        if not job.pruned and (job.sender, job.patient_name, job.demographics) == whose
    ]


def _advice(field: Field) -> str:
    job = field.job
    if job is None or field.state != "retake":
        return ""
    if job.disputed:
        return "check which eye is selected"
    if job.verdict in (None, "skipped"):
        return "no fundus was seen" if job.verdict else "the file could not be read"
    if job.advice:
        return job.advice
    return "centre the macula or the disc" if job.side else "the eye could not be told"


def _script(_: Visit) -> Response:
    script = files("fundusd.web").joinpath("templates/camera.js").read_bytes()
    return Response(script, media_type="text/javascript")


ROUTES: list[tuple[str, str, Page]] = [
    ("GET", "/cameras", camera_list),
    ("GET", "/camera.js", _script),
    ("GET", "/cameras/{camera:path}", camera),
]
