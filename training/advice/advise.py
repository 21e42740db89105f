"""An agent's advice on a position of your own."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ten_chinese_env.core import PLAY, Games, margin, sees_bottom
from ten_chinese_env.records.reading import read_records
from ten_chinese_env.rules import RulesLike, num_turns
from ten_chinese_env.support import checks
from ten_chinese_env.support.files import StrPath
from ten_chinese_env.table import Table, turn_number
from training.advice.histories import complete
from training.advice.opinion import Adviser, Move
from training.advice.position import Cards, Position, possible_seats, read_position
from training.advice.text import LEGEND
from training.agents.loading import AgentLike
from training.evaluation.display import Row, Tabular
from training.released import READER


@dataclasses.dataclass(frozen=True)
class Advice(Tabular):
    """The legal moves of a position, best first."""

    moves: tuple[Move, ...]
    agent: str
    num_players: int
    seat: int  # from 0
    turn: int  # from 1
    assumptions: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """What `chinese-ten advise --json` prints."""
        moves = [
            vars(move) | {"captures": list(move.captures), "choices": list(move.choices)}
            for move in self.moves
        ]
        return super().to_dict() | {"moves": moves, "assumptions": list(self.assumptions)}

    def to_rows(self) -> list[Row]:
        return [
            vars(move) | {"captures": " ".join(move.captures), "choices": " ".join(move.choices)}
            for move in self.moves
        ]

    def _heading(self) -> str:
        return f"{self.agent}, turn {self.turn}, seat {self.seat}, {self.num_players} players"

    def _footnotes(self) -> tuple[str, ...]:
        return (*LEGEND, *self.assumptions)


def advise(
    hand: Cards | None = None,
    layout: Cards | None = None,
    *,
    agent: AgentLike = READER,
    num_players: int | None = None,
    rules: RulesLike = None,
    capture: str | None = None,
    piles: Sequence[Cards | None] = (),
    seat: int | None = None,
    played: str | None = None,
    flipped: str | None = None,
    bottom: str | None = None,
    record: StrPath | None = None,
    game: int | None = None,
    turn: int | None = None,
    network: Any = None,
) -> Advice:
    """What an agent would play, from `hand` and `layout` or from a `record` and a `turn`.

    Cards are a list of names or one text, in any order. What is not given is guessed, the same way
    on every call, and the answer is the average over the guesses.

    Args:
        num_players: 2 by default.
        capture: "choose" by default; under "best" a card takes its richest match unasked.
        piles: whole piles of captured cards: yours, then the next players'. None skips one.
        seat: from 0; by default the first seat that fits the cards.
        played: your card that can capture several, to ask which one it should take.
        flipped: the same for a card from the stock.
        bottom: the stock's last card, which the dealer sees under `peek_bottom`.
        record: a record file, which also gives the players and the rules.
        game: which of the file's games, from 1; the first by default.
        turn: the turn of that game, from 1.
        network: the class, or its `module:Class`, for a checkpoint of a network of your own.
    """
    if record is not None:
        described = (hand, layout, num_players, rules, capture, seat, played, flipped, bottom)
        if piles or any(part is not None for part in described):
            raise ValueError("a record gives the cards, players and rules: add only game and turn")
        games, assumptions, level, guessed = _recorded(record, game, turn), [], False, False
    elif game is not None or turn is not None:
        raise ValueError("game and turn go with a record; the turn of a hand follows from its size")
    elif hand is None or layout is None:
        raise ValueError("give a hand and a layout (which may be empty), or a record and a turn")
    else:
        players = 2 if num_players is None else num_players
        table = Table(players, rules, capture="choose" if capture is None else capture)
        position = read_position(table, hand, layout, piles, played, flipped, bottom)
        seats = possible_seats(position, seat)
        games = complete(position, seats)
        level = all(pile is None for pile in position.piles)
        assumptions = _assumptions(position, games, len(seats) > 1, level)
        seat = int(games["seat"][0])
        guessed = position.unplaced(seat) > 0 or (
            sees_bottom(games[0], seat) and not position.bottom
        )

    players, mover = int(games["players"][0]), int(games["seat"][0])
    adviser = Adviser(agent, players, network)
    opinion = adviser.opinion(games, guesses=True)
    if guessed:  # what is certain in each guess is still a guess
        opinion = dataclasses.replace(opinion, exact=np.zeros_like(opinion.exact))
    if level:  # the scores so far count as level, because guessed ones would only add noise
        so_far = np.array([margin(scores, players, mover) for scores in games["scores"]])
        opinion = dataclasses.replace(opinion, points=opinion.points - so_far[:, None])
    return Advice(
        moves=opinion.moves(games[0], slice(None)),
        agent=adviser.player.name,
        num_players=players,
        seat=mover,
        turn=turn_number(games[0]),
        assumptions=(*assumptions, *opinion.method.notes()),
    )


def _recorded(path: StrPath, game: int | None, turn: int | None) -> Games:
    if turn is None:
        raise ValueError("give a turn, counted from 1, with the record")
    number = checks.whole_number("game", 1 if game is None else game, 1, 1 << 62)
    record = next(itertools.islice(read_records(path), number - 1, None), None)
    if record is None:
        raise ValueError(f"{path} has no game {number}")
    games = record.decisions()[0]
    turn = checks.whole_number("turn", turn, 1, num_turns(record.rules))
    found = games[(games["turn"] - games["first_turn"] == turn - 1) & (games["phase"] == PLAY)]
    if not len(found):
        raise ValueError(f"game {number} of {path} was forfeited, and has no turn {turn}")
    return found


def _assumptions(position: Position, games: Games, seat_is_open: bool, level: bool) -> list[str]:
    seat, notes = int(games["seat"][0]), []
    if seat_is_open:
        notes.append(f"The seat was not given: seat {seat} is the first that fits the cards.")
    if unplaced := position.unplaced(seat):
        notes.append(
            f"The piles were not {'given' if level else 'all given'}: {unplaced} captured cards "
            f"were guessed{', and the scores so far are taken as level' if level else ''}."
        )
    if sees_bottom(games[0], seat) and not position.bottom:
        notes.append("The bottom card was not given, and was guessed.")
    if position.plays(seat):
        notes.append(
            f"Earlier plays are not known: this is the average of {len(games)} games "
            "that lead to the position."
        )
    return notes
