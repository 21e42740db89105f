"""Serving the table to this machine's own browser, and to no other site in it."""

import gc
import logging
import mimetypes
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.staticfiles import StaticFiles
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from training.play.lobby import Lobby
from training.play.refusals import Refusal
from training.play.routes import MAX_RECORD_BYTES, MAX_REQUEST_BYTES, UPLOAD_PATH, add_routes, reply
from training.play.sitting import AgentError

LOOPBACK = "127.0.0.1"
USUAL_PORT = 8010  # a browser keeps its preferences for each port

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def build_app(lobby: Lobby) -> FastAPI:
    mimetypes.add_type("text/javascript", ".js")  # Windows may call it text/plain
    app = FastAPI(openapi_url=None)  # its documentation pages would load scripts from outside
    add_routes(app, lobby)
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    app.exception_handler(RequestValidationError)(_refuse_malformed)
    app.exception_handler(Refusal)(_refuse)
    app.exception_handler(AgentError)(_report_opponent)
    app.exception_handler(ClientDisconnect)(lambda *_: Response(status_code=400))  # amid an upload
    # The last one added sees a request first.
    app.add_middleware(_limit_size)
    app.middleware("http")(_refuse_other_sites)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK, "localhost"])
    return app


class Server:
    """A table that listens on loopback: by default on the usual port, or else on a free one."""

    def __init__(self, lobby: Lobby, port: int | None = None) -> None:
        lobby.rehearse()
        self._socket = _listen(port)
        # Without this, a reply's body waits 40 ms for the acknowledgement of its headers.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.address = f"http://{LOOPBACK}:{self._socket.getsockname()[1]}/"
        config = uvicorn.Config(
            build_app(lobby), log_level="warning", ws="none", lifespan="off", proxy_headers=False
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        """Answer requests until Ctrl-C, or until another thread calls `stop`."""
        gc.freeze()  # or a collection that goes through all of torch would hold up a move
        try:
            with self._socket:
                self._server.run([self._socket])
        finally:
            gc.unfreeze()

    def stop(self) -> None:
        self._server.should_exit = True


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        raise OSError(f"cannot listen on port {port}: {error.strerror}") from error


def _limit_size(app: ASGIApp) -> ASGIApp:
    small, large = (
        RequestBodyLimitMiddleware(app, size) for size in (MAX_REQUEST_BYTES, MAX_RECORD_BYTES)
    )

    async def limited(scope: Scope, receive: Receive, send: Send) -> None:
        await (large if scope.get("path") == UPLOAD_PATH else small)(scope, receive, send)

    return limited


async def _refuse_other_sites(
    request: Request, answer: Callable[[Request], Awaitable[Response]]
) -> Response:
    own = f"http://{request.headers['host']}"
    if request.headers.get("origin", own) != own:
        return _refuse(request, Refusal("other_site", "requests from other sites are refused"))
    response = await answer(request)
    response.headers.update(_HEADERS)
    return response


def _refuse(_: Request, refusal: Refusal) -> Response:
    return reply(refusal.to_dict(), refusal.status)


def _report_opponent(request: Request, error: AgentError) -> Response:
    """The error names the opponent's hidden cards, so only the terminal gets it."""
    logging.getLogger(__name__).error("%s", error)
    message = "an opponent failed to move; the terminal says why"
    return _refuse(request, Refusal("opponent_failed", message))


def _refuse_malformed(request: Request, error: RequestValidationError) -> Response:
    problem = error.errors()[0]
    message = f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
    return _refuse(request, Refusal("malformed", message))
