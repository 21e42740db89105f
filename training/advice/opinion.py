"""Asking an agent about positions. It is shown observations only, so no hidden card can count."""

import dataclasses
import functools
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.agents.player import AddStandings, Player, agent_inputs
from ten_chinese_env.agents.search import SearchAgent
from ten_chinese_env.cards import CARD_NAMES, card_names, cards_in
from ten_chinese_env.core import (
    NO_CARD,
    Game,
    Games,
    all_rows,
    best_capture,
    legal,
    matches,
    observe_rows,
)
from ten_chinese_env.rules import Rules
from ten_chinese_env.table import rules_of
from training.advice.certainty import certain_margins
from training.agents.loading import AgentLike, checkpoint_path, load_player
from training.networks.features import representatives
from training.released import NAMED_AGENTS, READER

WORLDS = 2048  # playouts of each move, for an agent that has no values of its own

Beliefs = dict[int, list[float]]  # by seat, the probability that an opponent holds each card

_UNFAMILIAR = {"rules": "under these rules", "players": "for this number of players"}


@dataclasses.dataclass(frozen=True)
class Move:
    """A legal move, and what an agent thinks of it."""

    card: str
    captures: tuple[str, ...]  # what it takes; the richest card, where there is a choice
    choices: tuple[str, ...]  # all that it could take
    probability: float
    expected_points: float  # the final margin after it
    exact: bool = False  # that margin is certain, and no estimate


@dataclasses.dataclass(frozen=True)
class Method:
    """How far an opinion can be trusted, and what stood in for methods that the agent lacks."""

    has_probabilities: bool
    worlds: int  # the playouts behind the expected points; 0 if the agent gave them
    # This lists "rules", "players" or both, if the agent was not trained for those of this game.
    unfamiliar: tuple[str, ...] = ()
    reader: str | None = None  # the agent whose beliefs are shown, if the adviser has none
    reader_unfamiliar: tuple[str, ...] = ()

    def notes(self) -> list[str]:
        notes = [
            f"The agent was not trained {_UNFAMILIAR[what]}, so its estimates may be far off."
            for what in self.unfamiliar
        ]
        if not self.has_probabilities:
            notes.append("The agent gives no probabilities, so all weight is on its choice.")
        if self.worlds:
            notes.append(
                "The agent gives no values: points are estimated by playing on greedily in "
                f"{self.worlds} deals of the unseen cards."
            )
        return notes


@dataclasses.dataclass(frozen=True)
class Opinion:
    """What an agent thinks of some positions. Arrays are [positions, 52], for legal actions."""

    probabilities: NDArray[np.float64]
    preference: NDArray[np.float64]  # the probability of the action or of one that plays alike
    points: NDArray[np.float64]
    exact: NDArray[np.bool_]
    beliefs: list[Beliefs]
    method: Method

    def moves(self, game: Game, rows: int | slice) -> tuple[Move, ...]:
        """The game's legal moves: those that the agent prefers first, and equals by points.

        Where every result is certain, the points come first. Several `rows` are guesses at that
        one position, and are averaged.
        """
        probabilities, preference, points = (
            np.atleast_2d(array[rows]).mean(axis=0)
            for array in (self.probabilities, self.preference, self.points)
        )
        options, exact = legal_moves(game), np.atleast_2d(self.exact[rows]).min(axis=0)
        # The agent's choice comes first. After it, differences that do not show in print are ties.
        rounded = preference.round(2) + (preference >= preference.max() - 1e-6)
        order = sorted(options, key=lambda card: (-rounded[card], -points[card]))
        if exact[order].all():
            order.sort(key=lambda card: -points[card])
        figures = list(zip(probabilities.tolist(), points.tolist(), exact.tolist(), strict=True))
        return tuple(Move(CARD_NAMES[card], *options[card], *figures[card]) for card in order)


def legal_moves(game: Game) -> dict[int, tuple[tuple[str, ...], tuple[str, ...]]]:
    """The `captures` and `choices` of each legal action."""
    options = {}
    for card in cards_in(legal(game)):
        if game["pending"] == NO_CARD:
            captures = best_capture(game, card)
            choices = captures if game["take_best"] else matches(card, game["layout"])
        else:
            captures = choices = 0 if card == game["pending"] else 1 << card
        options[card] = tuple(card_names(cards_in(captures))), tuple(card_names(cards_in(choices)))
    return options


class Adviser:
    """An agent that is asked for its opinions. Threads may share it."""

    def __init__(self, agent: AgentLike, num_players: int, network: Any = None) -> None:
        self.player = load_player(agent, num_players, 0, network=network)
        self._num_players, self._lock = num_players, threading.Lock()
        # A user's attribute named `policy` or `beliefs` could be anything, such as a module.
        self._is_network = getattr(self.player.agent, "policy_is_distribution", False)
        self._trained_rules, self._trained_players = _trained_for(agent, num_players)

    def opinion(
        self, games: Games, *, guesses: bool = False, add_standings: AddStandings | None = None
    ) -> Opinion:
        """The agent's opinion for the seat to move in each game, under a fixed seed.

        Args:
            guesses: the games all stand for one position, so they share the playouts, and no
                beliefs are asked for.
            add_standings: writes a match's standings into the observations.
        """
        player, rows = (
            dataclasses.replace(self.player, wraps_errors=False).seeded(0),
            all_rows(games),
        )
        method = "policy" if self._is_network else "probabilities"
        valuer, worlds = player, 0
        if not player.has("values"):
            sharing = len(games) if guesses else 1
            search = SearchAgent(max(WORLDS // sharing, 1), seed=0, threads=1)
            valuer, worlds = Player("search", search), search.worlds * sharing
        with self._lock:
            probabilities = preference = player.probabilities(
                games, rows, add_standings, method=method
            )
            estimates = valuer.values(games, rows, add_standings)
        if self._is_network:  # its policy splits an action's weight among like cards
            first = representatives(*observe_rows(games, rows))
            preference = ((first[:, :, None] == first[:, None]) * probabilities[:, None]).sum(
                axis=2
            )
        certain = certain_margins(games, guesses=guesses)
        exact = ~np.isnan(certain)
        how = Method(player.has(method), worlds, self._unfamiliar(games[0]))
        if not guesses and self._reader is not self:
            unfamiliar = self._reader._unfamiliar(games[0])
            how = dataclasses.replace(how, reader=READER, reader_unfamiliar=unfamiliar)
        beliefs = [] if guesses else _beliefs(self._reader.player.agent, games)
        return Opinion(
            probabilities, preference, np.where(exact, certain, estimates), exact, beliefs, how
        )

    @functools.cached_property
    def _reader(self) -> "Adviser":
        """The source of the beliefs: this agent if it has any, and otherwise `reader`."""
        has_beliefs = self._is_network and self.player.has("beliefs")
        return self if has_beliefs else Adviser(READER, self._num_players)

    def _unfamiliar(self, game: Game) -> tuple[str, ...]:
        """Which of the game's "rules" and "players" the agent was not trained for."""
        count = self._num_players
        known = [_in_effect(rules, count) for rules in self._trained_rules]
        is_new = {
            "rules": known and _in_effect(rules_of(game), count) not in known,
            "players": self._trained_players and count not in self._trained_players,
        }
        return tuple(what for what in is_new if is_new[what])


def _trained_for(agent: AgentLike, num_players: int) -> tuple[list[Rules], list[int]]:
    """The rules and the player counts of an agent's training. A list is empty if not known."""
    if path := checkpoint_path(agent, num_players):
        from training.networks.checkpoints import read_metadata  # baselines advise without torch

        metadata = read_metadata(path)
        counts = metadata.made.config.get("players")  # only the trainer writes them
        return list(map(Rules.load, metadata.rules)), counts if isinstance(counts, list) else []
    is_planner = isinstance(agent, str) and agent in NAMED_AGENTS  # built on released networks
    return [Rules()] if is_planner else [], []


def _in_effect(rules: Rules, players: int) -> object:
    """A value that is equal for rules that play the same, once the cards are dealt."""
    return rules.values(players), dataclasses.replace(rules, card_values=(), redeal=False)


def _beliefs(reader: Any, games: Games) -> list[Beliefs]:
    found = (
        reader.beliefs(*agent_inputs(reader, games, all_rows(games))).astype(np.float64).round(3)
    )
    return [
        {
            int(game["seat"] + place) % int(game["players"]): by_place[place - 1].tolist()
            for place in range(1, game["players"])
        }
        for game, by_place in zip(games, found, strict=True)
    ]
