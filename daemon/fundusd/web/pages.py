"""The review pages. Each reads a bounded number of rows, however many are stored."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from starlette.responses import PlainTextResponse, Response

from fundus_db import actions, history, queries, studies
from fundus_db.queries import Selection
from fundus_db.states import STATES, states_of
from fundus_db.tables import LIVE, REPLAY, Job, JobState
from fundusd.analysis.picture import draw_stored
from fundusd.analysis.protocol import missing_views
from fundusd.errors import UnreadableError, UsageError
from fundusd.store.routing import routes_today
from fundusd.store.selection import job_number, select
from fundusd.web.site import Site
from fundusd.web.visit import Page, Visit, go_back

_NEEDS = {
    "failed": ("Failed", "Have the photograph sent again, or mend the cause and retry."),
    "damaged": ("Damaged", "Have the photograph sent again, or take its files from a backup."),
    "refused": ("Refused", "Enable the class on the destination, then retry."),
    "held": ("Held", "Release one only when you know that it will be filed rightly."),
    "withdraw": (
        "To withdraw",
        "Corrected after sending. Delete its objects from the destination.",
    ),
    "corrected": (
        "Corrected",
        "It came again under another patient, study or side. "
        "Under a new UID, confirm a correction, or dismiss a deliberate copy.",
    ),
    "unrouted": ("No destination", "No destination in the settings takes it."),
    "retake": ("Ungradable", "Have the photograph taken again."),
    "disputed": ("Side in dispute", "The header and the pixels name different eyes."),
}
_EACH, _PAGE, _MATCHES, _COUNTED = 8, 100, 300, 1000
_ACTIONS: dict[str, Callable[[Site, Job], bool]] = {
    "retry": lambda site, job: actions.retry(
        site.database, job.id, routes_today(site.settings, site.spool, job)
    ),
    "replay": lambda site, job: actions.replay(site.database, job.id, None, None, send=True),
    "confirm": lambda site, job: actions.confirm(site.database, job.id),
    "dismiss": lambda site, job: actions.dismiss(site.database, job.id),
}


@dataclass(frozen=True)
class Study:
    """One row of a list of studies."""

    job: Job
    """The newest of those that were looked for."""
    jobs: list[Job]
    missing: list[str] | None


def overview(visit: Visit) -> Response:
    """What is wrong, what needs a person, and what waits."""
    site, database = visit.site, visit.site.database
    found = {
        state: list(queries.find(database, Selection(states=(state,)), _EACH + 1))
        for state in _NEEDS
    }
    found["corrected"] = [job for job in found["corrected"] if "withdraw" not in states_of(job)]
    needs = [
        (state, *_NEEDS[state], jobs[:_EACH], len(jobs) > _EACH)
        for state, jobs in found.items()
        if jobs
    ]
    latest = list(queries.find(database, Selection(), _PAGE)) if site.settings.has_protocol else []
    lacking = [study for study in _studies(visit, latest) if study.missing][:_EACH]
    count = partial(queries.count_jobs, database, most=_COUNTED)
    queue = {
        "Live, waiting": count(JobState.QUEUED, LIVE),
        "Replayed or fetched, waiting": count(JobState.QUEUED, REPLAY),
        "Being analysed": count(JobState.RUNNING),
    }
    troubles = site.destination_troubles()
    destinations = [
        (d.name, troubles.get(d.name), queries.count_pending(database, d.name, _COUNTED))
        for d in site.settings.destinations
    ]
    return visit.page(
        "overview",
        [*(job for need in needs for job in need[3]), *(study.job for study in lacking)],
        needs=needs,
        lacking=lacking,
        queue=queue,
        destinations=destinations,
        most=_COUNTED,
        free=site.spool.free_bytes(),
    )


def study_list(visit: Visit) -> Response:
    """The studies that match a search and its filters."""
    database, url = visit.site.database, visit.request.url
    keys = "search", "sender", "camera", "state", "since", "until", "lacking", "after"
    asked = {
        key: visit.request.query_params.get(key, "").replace("\0", "").strip()[:256] for key in keys
    }
    senders, cameras, states = (
        [asked[key]] if asked[key] else None for key in ("sender", "camera", "state")
    )
    try:
        selection = select(
            None,
            None,
            senders,
            states,
            asked["since"] or None,
            asked["until"] or None,
            cameras=cameras,
        )
    except UsageError as error:
        return visit.sorry(str(error), 400)
    if asked["search"]:
        selection = replace(
            selection, ids=tuple(studies.search(database, asked["search"], _MATCHES)) or (0,)
        )
    jobs = list(queries.find(database, selection, _PAGE + 1, _job(visit, asked["after"])))
    listed = [s for s in _studies(visit, jobs[:_PAGE]) if s.missing or not asked["lacking"]]
    older = len(jobs) > _PAGE and url.include_query_params(after=jobs[_PAGE - 1].id).query
    return visit.page(
        "studies",
        (study.job for study in listed),
        studies=listed,
        asked=asked,
        older=older,
        cut_short=len(selection.ids) == _MATCHES,
        senders=dict.fromkeys(sender.label for sender in visit.site.settings.senders),
        states=STATES,
    )


def study(visit: Visit, job: Job) -> Response:
    """The photographs of one job's study."""
    (whole,) = _studies(visit, [job])
    ids = tuple(sorted(one.id for one in whole.jobs)[-_MATCHES:]) or (job.id,)
    jobs = list(queries.find(visit.site.database, Selection(ids=ids)))[::-1]
    return visit.page("study", jobs, study=whole, jobs=jobs)


def photograph(visit: Visit, job: Job) -> Response:
    """One job, with its result, deliveries and history."""
    from fundusd.analysis.result import Result

    found = Result.from_stored(job.results[-1].analysis).record("") if job.results else None
    return visit.page("photograph", [job], job=job, found=found)


def picture(visit: Visit, job: Job) -> Response:
    """A job's photograph as a JPEG, with its marks unless it is asked for plain."""
    marked = job.results and "plain" not in visit.request.query_params
    request = visit.site.spool.root / job.file, job.results[-1].analysis if marked else None
    visit.audit("viewed picture", [job])
    drawn = visit.site.painter.run(draw_stored, request)
    if isinstance(drawn, UnreadableError):
        return PlainTextResponse(f"There is no picture: {drawn}.", 404)
    return Response(drawn, media_type="image/jpeg")


def act(name: str, visit: Visit, job: Job) -> Response:
    """Do what a button stands for, in the user's name."""
    if not _ACTIONS[name](visit.site, job):
        return visit.sorry(f"Job {job.id} has nothing to {name} now. Nothing was changed.", 409)
    visit.audit(name, [job])
    history.note_jobs(visit.site.database, [job.id], f"{name} was asked for by {visit.user}")
    visit.site.runner.wake_all()
    return go_back(visit.form)


def _studies(visit: Visit, jobs: list[Job]) -> list[Study]:
    """In the jobs' order. A job without a study stands alone."""
    members, listed = studies.jobs_of_studies(visit.site.database, jobs), dict[object, Study]()
    for job in jobs:
        key = studies.study_key(job)
        if (name := key if job.study_instance_uid else job.id) not in listed:
            listed[name] = Study(
                job, members[key] or [job], missing_views(visit.site.settings, members[key])
            )
    return list(listed.values())


def _job(visit: Visit, number: str) -> Job | None:
    key = job_number(number)
    return queries.whole_job(visit.site.database, key) if key else None


def _of_job(page: Callable[[Visit, Job], Response]) -> Page:
    def answer(visit: Visit) -> Response:
        job = _job(visit, visit.request.path_params["job"])
        if job is None or job.pruned:
            return visit.sorry("That job has been pruned." if job else "There is no such job.", 404)
        return page(visit, job)

    return answer


ROUTES: list[tuple[str, str, Page]] = [
    ("GET", "/", overview),
    ("GET", "/studies", study_list),
    ("GET", "/jobs/{job}", _of_job(photograph)),
    ("GET", "/jobs/{job}/study", _of_job(study)),
    ("GET", "/jobs/{job}/picture.jpg", _of_job(picture)),
    *(("POST", f"/jobs/{{job}}/{name}", _of_job(partial(act, name))) for name in _ACTIONS),
]
