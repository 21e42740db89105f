"""Asking an agent about positions. It is shown observations only, so no hidden card can count."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.agents.protocol import Agent, agent_inputs, checked_actions
from ten_chinese_env.agents.search import SearchAgent
from ten_chinese_env.cards import CARD_NAMES, card_names, cards_in
from ten_chinese_env.core import (
    NO_CARD,
    NUM_CARDS,
    Game,
    Games,
    all_rows,
    best_capture,
    legal,
    matches,
)
from ten_chinese_env.observation import checked_batch
from training.evaluation.players import AddStandings
from training.networks.features import representatives

WORLDS = 2048  # playouts of each move, for an agent that has no values of its own


@dataclasses.dataclass(frozen=True)
class Move:
    """A legal move, and what an agent thinks of it."""

    card: str
    captures: tuple[str, ...]  # what it takes; the richest card, where there is a choice
    choices: tuple[str, ...]  # all that it could take
    probability: float
    expected_points: float  # the final margin after it


@dataclasses.dataclass(frozen=True)
class Method:
    """What stood in for the methods that an agent lacks."""

    has_probabilities: bool
    worlds: int  # the playouts behind the expected points; 0 if the agent gave them

    def notes(self) -> list[str]:
        notes = []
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
    method: Method

    def moves(self, game: Game, rows: int | slice) -> tuple[Move, ...]:
        """The game's legal moves: those that the agent prefers first, and equals by points.

        Several `rows` are guesses at that one position, and are averaged.
        """
        probabilities, preference, points = (
            np.atleast_2d(array[rows]).mean(axis=0)
            for array in (self.probabilities, self.preference, self.points)
        )
        options = legal_moves(game)
        # Differences that round away in print do not count, except in picking the agent's choice.
        liking = preference.round(2) + (preference >= preference.max() - 1e-6)
        order = sorted(options, key=lambda card: (-liking[card], -points[card]))
        return tuple(
            Move(CARD_NAMES[card], *options[card], float(probabilities[card]), float(points[card]))
            for card in order
        )


def legal_moves(game: Game) -> dict[int, tuple[tuple[str, ...], tuple[str, ...]]]:
    """The `captures` and `choices` of each legal action."""
    options = {}
    for card in cards_in(legal(game)):
        if game["pending"] == NO_CARD:
            captures, choices = best_capture(game, card), matches(card, game["layout"])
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
) -> Opinion:
    """The agent's opinion for the seat to move in each game.

    Args:
        guesses: the games stand for one position, so they share the playouts.
        add_standings: writes a match's standings into the observations.
    """
    seen, masks, *history = agent_inputs(agent, games, all_rows(games))
    if add_standings and seen.dtype == np.float32:
        add_standings(seen, all_rows(games))

    def call(name: str) -> Any:
        return getattr(agent, name)(seen.copy(), masks.copy(), *history)

    source = _source_of_probabilities(agent)
    if source:
        probabilities = _by_action(source, call(source), masks)
    else:
        probabilities = _one_hot(checked_actions(call("act"), len(games)), masks)
    preference = probabilities
    if source == "policy":  # which splits an action's weight among the cards that play alike
        first = representatives(*checked_batch(seen, masks))
        preference = ((first[:, :, None] == first[:, None]) * probabilities[:, None]).sum(axis=2)

    worlds = 0
    if callable(getattr(agent, "values", None)):
        points = _by_action("values", call("values"), masks)
    else:
        sharing = len(games) if guesses else 1
        search = SearchAgent(max(WORLDS // sharing, 1), seed=0, threads=1)
        points, worlds = search.values(seen, masks), search.worlds * sharing
    return Opinion(probabilities, preference, points, Method(source is not None, worlds))


def _source_of_probabilities(agent: Agent) -> str | None:
    """Only a NetworkAgent's `policy` is known to be one; a user's may be a network's logits."""
    # By name, because importing the class would load torch for the baselines too.
    if any(kind.__module__ == "training.agents.network_agent" for kind in type(agent).__mro__):
        return "policy"
    return "probabilities" if callable(getattr(agent, "probabilities", None)) else None


def _by_action(method: str, answer: Any, masks: NDArray[Any]) -> NDArray[np.float64]:
    numbers = np.asarray(answer, np.float64)
    if numbers.shape != masks.shape:
        raise ValueError(
            f"the agent's {method} must have shape {list(masks.shape)}, not {list(numbers.shape)}"
        )
    if not np.isfinite(numbers[masks != 0]).all():
        raise ValueError(f"the agent's {method} must be finite for every legal action")
    return np.where(masks, numbers, 0)


def _one_hot(actions: NDArray[np.int64], masks: NDArray[Any]) -> NDArray[np.float64]:
    chosen = (actions[:, None] == np.arange(NUM_CARDS)) & (masks != 0)
    if not (is_legal := chosen.any(axis=1)).all():
        raise ValueError(f"the agent chose the illegal action {actions[is_legal.argmin()]}")
    return np.asarray(chosen, np.float64)
