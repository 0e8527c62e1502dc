"""The gate before every page: TLS, a login, and proof that a form is the page's own."""

import hashlib
import secrets
import threading
import time
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache, partial
from importlib.resources import files
from urllib.parse import parse_qsl, quote

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from fundus_db import users
from fundusd.config import is_loopback
from fundusd.logs import log
from fundusd.web.site import Site
from fundusd.web.visit import TEMPLATES, Page, Visit, go_back

LOGIN_HOURS = 8
FAILURES_A_MINUTE = 10
FORM_BYTES = 8192
Form = dict[str, str]
Handler = Callable[[Request, Form], Response]


def hash_password(password: str) -> str:
    """Make the Argon2 hash that is stored in place of a password."""
    return PasswordHasher().hash(unicodedata.normalize("NFKC", password))


class Gate:
    """Logs users in and out, and lets only them see the pages."""

    def __init__(self, site: Site) -> None:
        self._site, self._web = site, site.settings.web
        # Browsers share cookies among a host's ports.
        self._cookie = f"fundusd-{self._web.port}"
        self._failures, self._minute = Counter[str](), 0
        self._one_at_a_time = threading.Lock()

    def routes(self, pages: Iterable[tuple[str, str, Page]]) -> list[Route]:
        """Put each page behind the login, and add the routes that logging in needs."""
        handlers: list[tuple[str, str, Handler]] = [
            ("GET", "/login", self._ask),
            ("POST", "/login", self._log_in),
            ("GET", "/style.css", lambda *_: Response(_style(), media_type="text/css")),
            ("POST", "/logout", partial(self._visit, self._log_out)),
            *((method, path, partial(self._visit, page)) for method, path, page in pages),
        ]
        return [
            Route(path, partial(self._enter, handler), methods=[method])
            for method, path, handler in handlers
        ]

    async def _enter(self, handler: Handler, request: Request) -> Response:
        if not (self._web.tls or is_loopback(self._web.host)):
            return PlainTextResponse("On this address the pages need `tls` in [web].", 403)
        body = b""
        if request.method == "POST":
            if _is_foreign(request):
                return PlainTextResponse("That form came from another site.", 403)
            async for chunk in request.stream():
                if len(body := body + chunk) > FORM_BYTES:
                    return PlainTextResponse("That form is too large.", 413)
        return await run_in_threadpool(
            self._admit, handler, request, dict(parse_qsl(body.decode("latin-1")))
        )

    def _admit(self, handler: Handler, request: Request, form: Form) -> Response:
        if not users.password_hashes(self._site.database):
            return PlainTextResponse("There is no user yet. Run: fundusd user add NAME", 403)
        return handler(request, form)

    def _visit(self, page: Page, request: Request, form: Form) -> Response:
        secret = request.cookies.get(self._cookie, "")
        user, token = (
            users.logged_in(self._site.database, _digest(secret)),
            _digest(f"form {secret}"),
        )
        if user is None:
            # A search may name a patient, and is not passed on.
            wanted = request.url.path if request.method == "GET" else "/"
            return RedirectResponse(f"/login?back={quote(wanted)}", 303)
        if request.method == "POST" and not secrets.compare_digest(
            form.get("token", "").encode(), token.encode()
        ):
            return PlainTextResponse("That form is not from this login. Load the page again.", 403)
        return page(Visit(self._site, request, user, token, form))

    def _ask(self, request: Request, form: Form, fault: str = "", status: int = 200) -> Response:
        back = form.get("back") or request.query_params.get("back", "/")
        return HTMLResponse(
            TEMPLATES.get_template("login.html").render(user=None, back=back, fault=fault), status
        )

    def _log_in(self, request: Request, form: Form) -> Response:
        name, address = (
            form.get("name", "").strip().lower(),
            request.client.host if request.client else "",
        )
        hashes = users.password_hashes(self._site.database)
        # A hash takes 64 MB.
        with self._one_at_a_time:
            if (minute := int(time.monotonic() // 60)) != self._minute:
                self._failures, self._minute = Counter(), minute
            if self._failures[address] >= FAILURES_A_MINUTE:
                return self._ask(request, form, "Too many tries. Wait a minute.", 429)
            # An unknown name takes as long as a known one.
            matches = _matches(
                hashes.get(name) or next(iter(hashes.values()), ""), form.get("password", "")
            )
            if not (matches and name in hashes):
                self._failures[address] += 1
                log.warning("login refused", user=name if name in hashes else None, address=address)
                return self._ask(request, form, "The name or the password is wrong.", 403)
        secret = secrets.token_urlsafe()
        users.log_in(self._site.database, name, _digest(secret), LOGIN_HOURS * 3600)
        log.info("logged in", user=name, address=address)
        response = go_back(form)
        response.set_cookie(
            self._cookie, secret, secure=bool(self._web.tls), httponly=True, samesite="lax"
        )
        return response

    def _log_out(self, visit: Visit) -> Response:
        users.log_out(self._site.database, _digest(visit.request.cookies[self._cookie]))
        visit.audit("logged out", ())
        response = RedirectResponse("/login", 303)
        response.delete_cookie(self._cookie)
        return response


def _is_foreign(request: Request) -> bool:
    """Browsers say where a form came from. Other clients carry nobody's cookie unasked."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


def _matches(password_hash: str, password: str) -> bool:
    try:
        return PasswordHasher().verify(password_hash, unicodedata.normalize("NFKC", password))
    except VerificationError:
        return False


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


@cache
def _style() -> bytes:
    return files("fundusd.web").joinpath("templates/style.css").read_bytes()
