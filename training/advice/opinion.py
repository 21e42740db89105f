"""Asking an agent about positions. It is shown observations only, so no hidden card can count."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.agents.player import AddStandings, Player, agent_inputs
from ten_chinese_env.agents.protocol import Agent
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
from training.advice.certainty import certain_margins
from training.networks.features import representatives

WORLDS = 2048  # playouts of each move, for an agent that has no values of its own

Beliefs = dict[int, list[float]]  # for each opponent's seat, the chance that it holds each card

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
    unfamiliar: tuple[str, ...] = ()  # from `Training.lacks`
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
    """Arrays of [positions, 52], which mean something for legal actions only."""

    probabilities: NDArray[np.float64]
    preference: NDArray[np.float64]  # the probability of the action or of one that plays alike
    points: NDArray[np.float64]
    exact: NDArray[np.bool_]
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
        # Differences that round away in print do not count, except in picking the agent's choice.
        liking = preference.round(2) + (preference >= preference.max() - 1e-6)
        order = sorted(options, key=lambda card: (-liking[card], -points[card]))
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


def ask(
    agent: Agent,
    games: Games,
    *,
    guesses: bool = False,
    add_standings: AddStandings | None = None,
    unfamiliar: tuple[str, ...] = (),
) -> Opinion:
    """The agent's opinion for the seat to move in each game.

    Args:
        guesses: the games stand for one position, so they share the playouts.
        add_standings: writes a match's standings into the observations.
        unfamiliar: what the agent was not trained with, for the opinion's `method`.
    """
    player, rows = (
        Player(type(agent).__name__, agent, wraps_errors=False).seeded(0),
        all_rows(games),
    )
    # A user's attribute of this name could be anything, such as a network that gives logits.
    method = "policy" if getattr(agent, "policy_is_distribution", False) else "probabilities"
    probabilities = preference = player.probabilities(games, rows, add_standings, method=method)
    if method == "policy":  # which splits an action's weight among the cards that play alike
        first = representatives(*observe_rows(games, rows))
        preference = ((first[:, :, None] == first[:, None]) * probabilities[:, None]).sum(axis=2)
    valuer, worlds = player, 0
    if not player.has("values"):
        sharing = len(games) if guesses else 1
        search = SearchAgent(max(WORLDS // sharing, 1), seed=0, threads=1)
        valuer, worlds = Player("search", search), search.worlds * sharing
    certain = certain_margins(games, guesses=guesses)
    exact = ~np.isnan(certain)
    points = np.where(exact, certain, valuer.values(games, rows, add_standings))
    how = Method(player.has(method), worlds, unfamiliar)
    return Opinion(probabilities, preference, points, exact, how)


def reads_hands(agent: Agent) -> bool:
    """Whether the agent is one of our networks, and has beliefs about the hidden hands."""
    return getattr(agent, "policy_is_distribution", False) and hasattr(agent, "beliefs")


def ask_beliefs(agent: Any, games: Games) -> list[Beliefs]:
    """What the seat to move in each game should believe; empty unless the agent reads hands."""
    if not reads_hands(agent):
        return [{} for _ in games]
    inputs = agent_inputs(agent, games, all_rows(games))
    chances = agent.beliefs(*inputs).astype(np.float64).round(3)
    return [
        {
            int(game["seat"] + place) % int(game["players"]): by_place[place - 1].tolist()
            for place in range(1, game["players"])
        }
        for game, by_place in zip(games, chances, strict=True)
    ]
