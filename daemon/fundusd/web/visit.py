"""One request of someone who is logged in, and the page that answers it."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from fundus_db.actions import RETRIED, can_replay, needs_a_person
from fundus_db.states import states_of
from fundus_db.tables import Job
from fundusd.analysis.records import printable
from fundusd.logs import log
from fundusd.web.site import Site

TEMPLATES = Environment(
    loader=PackageLoader("fundusd.web"),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {
    "when": lambda seconds: f"{datetime.fromtimestamp(seconds).astimezone():%Y-%m-%d %H:%M:%S}",
    "plain": printable,
    "person": lambda name: printable(", ".join(filter(None, name.split("^")))),
    "states": states_of,
}
TEMPLATES.tests |= {
    "retryable": lambda job: bool(states_of(job) & RETRIED),
    "replayable": can_replay,
    "dismissable": needs_a_person,
}


@dataclass(frozen=True)
class Visit:
    """A request, who made it, and the form that came with it."""

    site: Site
    request: Request
    user: str
    token: str
    """Proves that a form came from a page of this login."""
    form: dict[str, str]

    def audit(self, what: str, jobs: Iterable[Job]) -> None:
        """Log what the user saw or did. Jobs stand for their patients, whom a log never names."""
        address = self.request.client and self.request.client.host
        log.info(what, user=self.user, address=address, jobs=sorted({job.id for job in jobs}))

    def page(self, name: str, shown: Iterable[Job], status: int = 200, **context: Any) -> Response:
        """Render a page, and log that the user saw the patients of the jobs `shown`."""
        self.audit(f"viewed {name}", shown)
        url = self.request.url
        here = f"{url.path}?{url.query}".rstrip("?")
        template = TEMPLATES.get_template(f"{name}.html")
        context["health"] = self.site.health()
        return HTMLResponse(
            template.render(context, user=self.user, token=self.token, here=here), status
        )

    def sorry(self, message: str, status: int) -> Response:
        """A page that says why nothing was done."""
        return self.page("message", (), status, message=message)


Page = Callable[[Visit], Response]


def go_back(form: dict[str, str]) -> Response:
    """Redirect to the page that a form names, if that is one of these."""
    back = form.get("back", "")
    return RedirectResponse(back if re.fullmatch(r"/(\w[!-~]*)?", back) else "/", 303)
