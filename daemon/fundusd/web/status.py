"""`/health` and `/metrics`. Neither holds anything of a patient."""

import threading
from collections.abc import Callable
from dataclasses import asdict, dataclass

import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from fundusd.config import Web
from fundusd.net.ports import bind


@dataclass(frozen=True)
class Health:
    faults: list[str]
    """Within the daemon: a restart is the cure."""
    troubles: list[str]
    """Outside it: work waits, and none is lost."""
    workers: int
    queued: int

    @property
    def status(self) -> str:
        return "failing" if self.faults else "degraded" if self.troubles else "ok"

    @property
    def summary(self) -> str:
        return "; ".join([self.status, *self.faults, *self.troubles, f"{self.queued} queued"])


class StatusServer:
    def __init__(self, web: Web, health: Callable[[], Health], registry: CollectorRegistry) -> None:
        def show_health(_: Request) -> Response:
            now = health()
            return JSONResponse({"status": now.status, **asdict(now)}, 503 if now.faults else 200)

        def show_metrics(_: Request) -> Response:
            return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

        listener = bind(web.host, web.port, "web")
        app = Starlette(routes=[Route("/health", show_health), Route("/metrics", show_metrics)])
        self._server = uvicorn.Server(
            uvicorn.Config(app, log_config=None, lifespan="off", limit_concurrency=64)
        )
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._server.should_exit = True
        self._thread.join(1)
