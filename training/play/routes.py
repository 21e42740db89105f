"""The requests that the page makes. They are the page's own, and no public interface.

Each open game has its own lock, so an agent that thinks for long holds up only its own games.
"""

import contextlib
import dataclasses
import json
import logging
import tempfile
from collections.abc import Callable, Iterator
from typing import Annotated, Any, TypeVar

import fastapi
from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool

from ten_chinese_env.cards import parse_card
from ten_chinese_env.core import MAX_MATCH_DEALS, MAX_PLAYERS, MAX_SCORE
from ten_chinese_env.support import checks
from training.play.archive import Archive
from training.play.listing import Query, list_games
from training.play.lobby import Lobby, OpenGame
from training.play.refusals import Refusal, refusing
from training.play.sitting import Setup, Sitting, Strict
from training.play.views import deal_view, overview

MAX_REQUEST_BYTES = 4 << 10
MAX_RECORD_BYTES = 250_000_000
UPLOAD_PATH = "/api/records"
_GAME = "/api/games/{key}"
_BUSY_WAIT = 0.2  # seconds to wait for a game that is busy, before it is shown as thinking

_log = logging.getLogger(__name__)
Kind = TypeVar("Kind", Sitting, Archive)


class Step(Strict):
    version: int  # of the game as the page last saw it


class Play(Step):
    card: str


def reply(content: Any, status: int = 200) -> Response:
    """JSON in ASCII, which can carry any name that a record or a path may hold."""
    return Response(json.dumps(content, allow_nan=False), status, media_type="application/json")


def add_routes(app: FastAPI, lobby: Lobby) -> None:
    """Add the requests for the lobby, and under /api/games/KEY those for one open game."""

    @app.get("/api/options")
    def options() -> Response:
        limits = {"deals": MAX_MATCH_DEALS, "target": MAX_MATCH_DEALS * MAX_SCORE}
        return reply(
            {
                "players": list(range(2, MAX_PLAYERS + 1)),
                "agents": lobby.agents,
                "labels": lobby.labels,
                "rules": {name: rules.to_dict() for name, rules in lobby.rules.items()},
                "setup": lobby.setup.model_dump(),
                "limits": limits | {"record_bytes": MAX_RECORD_BYTES},
            }
        )

    @app.get("/api/games")
    def overviews(ids: str) -> Response:
        """List those of a browser's games that are still open. No request lists everybody's."""
        return reply([overview(each.view) for each in map(lobby.peek, ids.split(",")) if each])

    @app.post("/api/games")
    def start(setup: Setup) -> Response:
        with refusing("malformed"):
            return reply(lobby.keep(lobby.start(setup)).view)

    @app.post(UPLOAD_PATH)
    async def upload(request: Request, name: str = "") -> Response:
        with refusing("storage", OSError), tempfile.TemporaryFile() as file:
            async for chunk in request.stream():
                file.write(chunk)
            file.seek(0)
            archive = await run_in_threadpool(Archive, file, name)  # type: ignore[arg-type]
        return reply(lobby.keep(archive).view)

    @app.get(_GAME)
    def game(key: str) -> Response:
        opened = lobby.opened(key)
        if not opened.lock.acquire(timeout=_BUSY_WAIT):
            return reply(opened.view | {"thinking": True})
        try:
            return reply(opened.refresh())
        finally:
            opened.lock.release()

    @app.post(_GAME + "/moves")
    def move(key: str, play: Play) -> Response:
        return _step(lobby.opened(key), play, lambda sitting: sitting.move(parse_card(play.card)))

    @app.post(_GAME + "/deals")
    def next_deal(key: str, step: Step) -> Response:
        return _step(lobby.opened(key), step, Sitting.next_deal)

    @app.post(_GAME + "/checks")
    def check(key: str) -> Response:
        with _using(opened := lobby.opened(key), Archive) as archive:
            archive.check()
            return reply(opened.refresh())

    @app.get(_GAME + "/hint")
    def hint(key: str) -> Response:
        with _using(lobby.opened(key), Sitting) as sitting, _advising():
            return reply(dataclasses.asdict(sitting.hint()) | {"version": sitting.version})

    @app.get(_GAME + "/record")
    def record(key: str, deal: int | None = None) -> Response:
        """Download one deal, or all that are finished. One in progress would show hidden cards."""
        with _reading(lobby.opened(key)) as game:
            records = [game.record(1 if deal is None else deal)]
            if deal is None and isinstance(game, Sitting):
                records = list(game.records)
        text = "".join(f"{record.to_json()}\n" for record in records)
        headers = {"Content-Disposition": "attachment"}  # the page names the file
        return Response(text, media_type="application/jsonl", headers=headers)

    @app.get(_GAME + "/deals")
    def deals(key: str, query: Annotated[Query, fastapi.Query()]) -> Response:
        with _using(lobby.opened(key), Archive) as archive:
            return reply(list_games(archive, query))

    @app.get(_GAME + "/deals/{number}")
    def deal(key: str, number: int) -> Response:
        with _reading(opened := lobby.opened(key)) as game:
            return reply(opened.header | deal_view(game, number))

    @app.get(_GAME + "/deals/{number}/review")
    def review(key: str, number: int, seat: int) -> Response:
        with _reading(lobby.opened(key)) as game, refusing("malformed"):
            record = game.record(number)
            checks.whole_number("seat", seat, 0, record.num_players - 1)
        with _advising():
            return reply(lobby.review(record, seat).to_dict())


def _step(opened: OpenGame, step: Step, change: Callable[[Sitting], None]) -> Response:
    with _using(opened, Sitting) as sitting, refusing("not_legal"):
        if step.version != sitting.version:
            raise Refusal("moved_on", "the game has moved on since this request was made")
        change(sitting)
        return reply(opened.refresh())


@contextlib.contextmanager
def _using(opened: OpenGame, kind: type[Kind]) -> Iterator[Kind]:
    if not isinstance(opened.game, kind):
        raise Refusal("malformed", "this request does not suit that kind of game")
    with opened.lock:
        yield opened.game


@contextlib.contextmanager
def _reading(opened: OpenGame) -> Iterator[Sitting | Archive]:
    """A sitting's finished deals never change, so they can be read while an opponent thinks."""
    with opened.lock if isinstance(opened.game, Archive) else contextlib.nullcontext():
        yield opened.game


@contextlib.contextmanager
def _advising() -> Iterator[None]:
    try:
        yield
    except Refusal:
        raise
    except Exception as error:  # the adviser may be a user's own code
        _log.error("the adviser failed: %s: %s", type(error).__name__, error)
        raise Refusal("adviser_failed", "the adviser failed; the terminal says why") from error
