"""The web server, in a thread of its own."""

import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import uvicorn
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from worktop.models.errors import WorktopError, explain
from worktop.service.config import Config
from worktop.service.dashboard.access import Guard, refusal
from worktop.service.dashboard.library.routes import library_routes
from worktop.service.dashboard.link import Link
from worktop.service.supervisor.child import Child

_STATIC = Path(__file__).with_name("static")


@contextmanager
def serving(
    listener: socket.socket, link: Link, config: Config, folder: Path, child: Child | None = None
) -> Iterator[threading.Thread]:
    """Serves the recordings in `folder`, and with `child` its daemon's kitchen too."""
    stopping = threading.Event()
    about = {"name": config.name, "folder": str(folder), "origin": child and child.origin}
    with ExitStack() as stack:
        routes: list[BaseRoute] = [
            Route("/", lambda _: FileResponse(_STATIC / "index.html")),
            Mount("/static", StaticFiles(directory=_STATIC)),
            Route("/api/about", lambda _: JSONResponse(about)),
            *library_routes(folder, config, stopping),
        ]
        if child:
            from worktop.service.dashboard.live.routes import live_routes

            routes += stack.enter_context(live_routes(child, stopping))
        handlers = dict.fromkeys((WorktopError, ValidationError, OSError), _explained)
        app = Guard(Starlette(routes=routes, exception_handlers=handlers), link.token)
        server = uvicorn.Server(
            uvicorn.Config(
                app,
                log_config=None,
                log_level="error",
                access_log=False,
                lifespan="off",
                ws="none",
                proxy_headers=False,
                server_header=False,
                timeout_graceful_shutdown=4,  # outlasts a question to fusion, which stops first
            )
        )
        thread = threading.Thread(target=server.run, args=[[listener]], name="dashboard", daemon=True)
        thread.start()
        try:
            yield thread
        finally:
            stopping.set()
            server.should_exit = True
            stack.close()  # finishes any recording first, in case the supervisor's patience runs out
            thread.join()


def _explained(_: Request, error: Exception) -> Response:
    if isinstance(error, OSError):
        return refusal(400, f"{error.filename}: {error.strerror}" if error.filename else str(error))
    return refusal(400, explain(error) if isinstance(error, ValidationError) else str(error))
