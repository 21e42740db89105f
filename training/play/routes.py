"""The requests that the page makes. They are the page's own, and no public interface."""

import dataclasses
import json
import logging
import threading
from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool

from ten_chinese_env.cards import parse_card
from ten_chinese_env.core import MAX_MATCH_DEALS, MAX_PLAYERS, MAX_SCORE
from ten_chinese_env.records.reading import parse_records
from ten_chinese_env.records.record import Record
from training.play.lobby import Archive, Lobby
from training.play.setup import Setup, Strict
from training.play.sitting import OpponentError, Sitting
from training.play.views import Json, record_view, sitting_view

MAX_REQUEST_BYTES = 4 << 10
MAX_RECORD_BYTES = 4 << 20
UPLOAD_PATH = "/api/records"

_log = logging.getLogger(__name__)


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
        self._lock = threading.Lock()
        self.router = APIRouter()
        game = "/api/games/{key}"
        self.router.get("/api/options")(self.options)
        self.router.post("/api/games")(self.start)
        self.router.post(UPLOAD_PATH)(self.upload)
        self.router.get(game)(self.game)
        self.router.post(f"{game}/moves")(self.move)
        self.router.post(f"{game}/deals")(self.next_deal)
        self.router.get(f"{game}/hint")(self.hint)
        self.router.get(f"{game}/record")(self.record)
        self.router.get(game + "/deals/{number}")(self.deal)
        self.router.get(game + "/deals/{number}/review")(self.review)

    def options(self) -> Response:
        limits = {"deals": MAX_MATCH_DEALS, "target": MAX_MATCH_DEALS * MAX_SCORE}
        return reply(
            {
                "players": list(range(2, MAX_PLAYERS + 1)),
                "agents": self._lobby.agents,
                "rules": list(self._lobby.rules),
                "setup": self._lobby.setup.model_dump(),
                "limits": limits | {"record_bytes": MAX_RECORD_BYTES},
            }
        )

    def start(self, setup: Setup) -> Response:
        return self._answer(lambda: self._view(self._lobby.keep(self._lobby.start(setup))))

    async def upload(self, request: Request) -> Response:
        content = await request.body()
        return await run_in_threadpool(
            self._answer, lambda: self._view(self._lobby.keep_records(parse_records(content)))
        )

    def game(self, key: str) -> Response:
        return self._answer(lambda: self._view(key))

    def move(self, key: str, play: Play) -> Response:
        return self._step(key, play, lambda sitting: sitting.move(parse_card(play.card)))

    def next_deal(self, key: str, step: Step) -> Response:
        return self._step(key, step, Sitting.next_deal)

    def hint(self, key: str) -> Response:
        def work() -> Json:
            sitting = self._sitting(key)
            moves, method = sitting.hint()
            return {
                "version": sitting.version,
                "moves": [dataclasses.asdict(move) for move in moves],
                "method": dataclasses.asdict(method),
            }

        return self._answer(work)

    def record(self, key: str) -> Response:
        """The finished deals only: one in progress would give its hidden cards away."""
        with self._lock:
            self._finished(key, 1)
            lines = "".join(f"{record.to_json()}\n" for record in self._find(key).records)
        headers = {"Content-Disposition": 'attachment; filename="chinese-ten.jsonl"'}
        return Response(lines, media_type="application/jsonl", headers=headers)

    def deal(self, key: str, number: int) -> Response:
        def work() -> Json:
            record, game = self._finished(key, number), self._find(key)
            you = game.seat_in(number - 1) if isinstance(game, Sitting) else None
            return self._summary(key) | record_view(record) | {"number": number, "you": you}

        return self._answer(work)

    def review(self, key: str, number: int, seat: int) -> Response:
        return self._answer(lambda: self._lobby.review(self._finished(key, number), seat).to_dict())

    def _answer(self, work: Callable[[], Json]) -> Response:
        with self._lock:
            try:
                return reply(work())
            except HTTPException:
                raise
            except OpponentError as error:
                _log.error("%s", error)
                detail = "an opponent failed to move; the terminal says why"
                raise HTTPException(500, detail) from error
            except ValueError as error:
                raise HTTPException(422, str(error)) from error
            except (OSError, ImportError, RuntimeError) as error:
                raise HTTPException(500, str(error)) from error

    def _step(self, key: str, step: Step, change: Callable[[Sitting], None]) -> Response:
        def work() -> Json:
            sitting = self._sitting(key)
            if step.version != sitting.version:
                raise HTTPException(409, "the game has moved on since this request was made")
            change(sitting)
            return self._view(key)

        return self._answer(work)

    def _summary(self, key: str) -> Json:
        return {"id": key, "finished": len(self._find(key).records), "adviser": self._lobby.adviser}

    def _view(self, key: str) -> Json:
        game = self._find(key)
        return self._summary(key) | (sitting_view(game) if isinstance(game, Sitting) else {})

    def _find(self, key: str) -> Sitting | Archive:
        if (game := self._lobby.find(key)) is None:
            raise HTTPException(404, "that game is not open")
        return game

    def _sitting(self, key: str) -> Sitting:
        if not isinstance(game := self._find(key), Sitting):
            raise HTTPException(422, "a record cannot be played on")
        return game

    def _finished(self, key: str, number: int) -> Record:
        records = self._find(key).records
        if not 1 <= number <= len(records):
            raise HTTPException(422, f"deal {number} has not been played to its end")
        return records[number - 1]
