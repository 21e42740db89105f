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
from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from ten_chinese_env.cards import parse_card
from ten_chinese_env.core import MAX_MATCH_DEALS, MAX_PLAYERS, MAX_SCORE
from ten_chinese_env.records.record import Record
from ten_chinese_env.support import checks
from training.play.archive import Archive
from training.play.listing import Query, list_games
from training.play.lobby import Lobby, OpenGame
from training.play.names import short_names
from training.play.refusals import Refusal, refusing
from training.play.sitting import Setup, Sitting, Strict
from training.play.views import Json, archive_view, deal_view, overview, sitting_view

MAX_REQUEST_BYTES = 4 << 10
MAX_RECORD_BYTES = 250_000_000
UPLOAD_PATH = "/api/records"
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


class Routes:
    def __init__(self, lobby: Lobby) -> None:
        self._lobby = lobby
        self.router = APIRouter()
        game = "/api/games/{key}"
        self.router.get("/api/options")(self.options)
        self.router.get("/api/games")(self.overviews)
        self.router.post("/api/games")(self.start)
        self.router.post(UPLOAD_PATH)(self.upload)
        self.router.get(game)(self.game)
        self.router.post(f"{game}/moves")(self.move)
        self.router.post(f"{game}/deals")(self.next_deal)
        self.router.post(f"{game}/checks")(self.check)
        self.router.get(f"{game}/hint")(self.hint)
        self.router.get(f"{game}/record")(self.record)
        self.router.get(f"{game}/deals")(self.deals)
        self.router.get(game + "/deals/{number}")(self.deal)
        self.router.get(game + "/deals/{number}/review")(self.review)

    def options(self) -> Response:
        limits = {"deals": MAX_MATCH_DEALS, "target": MAX_MATCH_DEALS * MAX_SCORE}
        return reply(
            {
                "players": list(range(2, MAX_PLAYERS + 1)),
                "agents": self._lobby.agents,
                "labels": short_names(self._lobby.agents),
                "rules": {name: rules.to_dict() for name, rules in self._lobby.rules.items()},
                "setup": self._lobby.setup.model_dump(),
                "limits": limits | {"record_bytes": MAX_RECORD_BYTES},
            }
        )

    def overviews(self, ids: str) -> Response:
        """List those of a browser's games that are still open. No request lists everybody's."""
        found = filter(None, map(self._lobby.peek, ids.split(",")))
        return reply([overview(each.view or self._view(each)) for each in found])

    def start(self, setup: Setup) -> Response:
        with refusing("malformed"):
            sitting = self._lobby.start(setup)
        return self.game(self._lobby.keep(sitting))

    async def upload(self, request: Request, name: str = "") -> Response:
        with refusing("storage", OSError), tempfile.TemporaryFile() as file:
            async for chunk in request.stream():
                file.write(chunk)
            file.seek(0)
            archive = await run_in_threadpool(Archive, file, name)  # type: ignore[arg-type]
        return self.game(self._lobby.keep(archive))

    def game(self, key: str) -> Response:
        opened = self._lobby.opened(key)
        if not opened.lock.acquire(timeout=_BUSY_WAIT if opened.view else -1):
            return reply(opened.view | {"thinking": True})
        try:
            return reply(self._view(opened))
        finally:
            opened.lock.release()

    def move(self, key: str, play: Play) -> Response:
        return self._step(key, play, lambda sitting: sitting.move(parse_card(play.card)))

    def next_deal(self, key: str, step: Step) -> Response:
        return self._step(key, step, Sitting.next_deal)

    def check(self, key: str) -> Response:
        with self._using(key, Archive) as archive:
            archive.check()
            return reply(self._view(self._lobby.opened(key)))

    def hint(self, key: str) -> Response:
        with self._using(key, Sitting) as sitting, _advising():
            return reply(dataclasses.asdict(sitting.hint()) | {"version": sitting.version})

    def record(self, key: str, deal: int | None = None) -> Response:
        """Download one deal, or all that are finished. One in progress would show hidden cards."""
        opened = self._lobby.opened(key)
        records = [_finished(opened, 1 if deal is None else deal)]
        if deal is None and isinstance(opened.game, Sitting):
            records = list(opened.game.records)
        text = "".join(f"{record.to_json()}\n" for record in records)
        headers = {"Content-Disposition": "attachment"}  # the page names the file
        return Response(text, media_type="application/jsonl", headers=headers)

    def deals(self, key: str, query: Annotated[Query, fastapi.Query()]) -> Response:
        with self._using(key, Archive) as archive:
            return reply(list_games(archive, query))

    def deal(self, key: str, number: int) -> Response:
        opened = self._lobby.opened(key)
        with _reading(opened):
            view = deal_view(opened.game, number)
        return reply(self._summary(opened) | view)

    def review(self, key: str, number: int, seat: int) -> Response:
        record = _finished(self._lobby.opened(key), number)
        with refusing("malformed"):
            checks.whole_number("seat", seat, 0, record.num_players - 1)
        with _advising():
            return reply(self._lobby.review(record, seat).to_dict())

    def _step(self, key: str, step: Step, change: Callable[[Sitting], None]) -> Response:
        opened = self._lobby.opened(key)
        with self._using(key, Sitting) as sitting:
            if step.version != sitting.version:
                raise Refusal("moved_on", "the game has moved on since this request was made")
            with refusing("not_legal"):
                change(sitting)
            return reply(self._view(opened))

    @contextlib.contextmanager
    def _using(self, key: str, kind: type[Kind]) -> Iterator[Kind]:
        opened = self._lobby.opened(key)
        if not isinstance(opened.game, kind):
            what = "a record cannot be played on" if kind is Sitting else "that is not a record"
            raise Refusal("malformed", what)
        with opened.lock:
            yield opened.game

    def _summary(self, opened: OpenGame) -> Json:
        game, adviser = opened.game, self._lobby.adviser
        return {
            "id": opened.key,
            "finished": len(game.records if isinstance(game, Sitting) else game.entries),
            "adviser": adviser,
            "adviser_label": short_names([*self._lobby.agents, adviser])[adviser],
        }

    def _view(self, opened: OpenGame) -> Json:
        game = opened.game
        view = sitting_view(game) if isinstance(game, Sitting) else {"file": archive_view(game)}
        opened.view = self._summary(opened) | view
        return opened.view


def _reading(opened: OpenGame) -> contextlib.AbstractContextManager[Any]:
    """A sitting's finished deals never change, so they can be read while an opponent thinks."""
    return opened.lock if isinstance(opened.game, Archive) else contextlib.nullcontext()


def _finished(opened: OpenGame, number: int) -> Record:
    with _reading(opened):
        return opened.game.record(number)


@contextlib.contextmanager
def _advising() -> Iterator[None]:
    try:
        yield
    except Refusal:
        raise
    except Exception as error:  # the adviser may be a user's own code
        _log.error("the adviser failed: %s: %s", type(error).__name__, error)
        raise Refusal("adviser_failed", "the adviser failed; the terminal says why") from error
