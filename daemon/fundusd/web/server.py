"""The HTTP server: `/health` and `/metrics` for anyone, and the pages for those logged in."""

import socket
import threading
from dataclasses import asdict

import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from fundus_db.database import DatabaseError
from fundusd.logs import log
from fundusd.net import tls
from fundusd.net.ports import bind
from fundusd.privacy import describe
from fundusd.web import pages, photographer, report
from fundusd.web.logins import Gate
from fundusd.web.site import Site

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; img-src 'self'; style-src 'self'; "
    "script-src 'self'; connect-src 'self'; form-action 'self'; "
    "frame-ancestors 'none'; base-uri 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class WebServer:
    """Serves HTTP from a thread of its own."""

    def __init__(self, site: Site, registry: CollectorRegistry) -> None:
        def show_health(_: Request) -> Response:
            now = site.health()
            return JSONResponse({"status": now.status, **asdict(now)}, 503 if now.faults else 200)

        def show_metrics(_: Request) -> Response:
            return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

        web = site.settings.web
        routes = [
            Route("/health", show_health),
            Route("/metrics", show_metrics),
            *Gate(site).routes([*pages.ROUTES, *photographer.ROUTES, *report.ROUTES]),
        ]
        app = Starlette(routes=routes, exception_handlers={DatabaseError: _busy, Exception: _fault})
        config = uvicorn.Config(
            app,
            log_config=None,
            lifespan="off",
            limit_concurrency=256,
            proxy_headers=False,
            server_header=False,
            ws="none",
            headers=[*_HEADERS.items()],
        )
        config.load()
        config.ssl = tls.server_context(web.tls) if web.tls else None
        listener = bind(web.host, web.port, "web")
        # Connections inherit it. Without it, a page may wait 40 ms between its head and its body.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """Ask the server to end, without waiting for it."""
        self._server.should_exit = True


def _busy(_: Request, error: Exception) -> Response:
    log.warning("queue out of reach", reason=str(error))
    return PlainTextResponse("The database is out of reach. Try again.", 503)


def _fault(_: Request, error: Exception) -> Response:
    log.error("page failed", **describe(error))
    return PlainTextResponse("A fault in fundusd. Its log says where.", 500)
