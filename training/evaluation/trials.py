"""Trial deals, which test what an exact audit assumes about an agent before it relies on that."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.agents.player import Player
from ten_chinese_env.agents.protocol import quantiles
from ten_chinese_env.cards import cards_in
from ten_chinese_env.core import (
    NO_CARD,
    NUM_CARDS,
    OVER,
    Games,
    Rows,
    all_rows,
    deal_decks,
    deal_numbered,
    observe_rows,
    step_rows,
)
from ten_chinese_env.support.seeds import Stream, stream_key
from ten_chinese_env.table import Table

_DEALS, FULL_GAME_DEALS = 3000, 200  # A deal of the full game has many more moves to try.
# Rounding depends on the batch, and can break a network's near tie either way. This many of the
# trial's moves may differ for that reason.
_NEAR_TIES = 4
_ROUNDING = 1e-5  # Probabilities that differ by less than this count as equal.
_STANDARD_ERRORS = 5  # An agent that does draw from its probabilities hardly ever strays so far.


def acts_as_stated(player: Player, table: Table, deals: int = _DEALS) -> bool:
    """Whether the agent's moves follow its `probabilities`, or repeat if it has none."""
    games, generator = _trial_deals(table, deals), np.random.default_rng(0)
    stated, first, second = [], [], []
    while len(rows := np.flatnonzero(games["phase"] != OVER)):
        masks, asked = _choices(games, rows)
        actions = quantiles(masks, generator.random(len(rows)))
        if len(own := rows[asked]):
            actions[asked] = player.choose(games, own)
            first.append(actions[asked])
            stated.append(player.probabilities(games, own))
            # The reversed order exposes an agent that seeds its generator anew for each batch.
            second.append(player.choose(games, own[::-1].copy())[::-1])
            # Without `probabilities`, that was `act` on the same batch again, which must repeat.
            if not (player.has("probabilities") or stated[-1][all_rows(own), first[-1]].all()):
                return False
        step_rows(games, rows, actions)
    if not stated:
        return True
    return _are_draws(np.concatenate(stated), np.concatenate(first), np.concatenate(second))


def require_stated_moves(player: Player, table: Table, deals: int = _DEALS) -> None:
    """Raise a ValueError, which says what to do, unless the agent `acts_as_stated`."""
    if not acts_as_stated(player, table, deals):
        problem = (
            "does not act as its probabilities say. Make `act` draw from them"
            if player.has("probabilities")
            else "makes different moves in the same position, and has no "
            "probabilities(observations, action_masks) to say how likely each is. Give it "
            "that method, or make it deterministic"
        )
        raise ValueError(f"agent {player.name} {problem}; audit='learned' takes any agent")


def _are_draws(probabilities: NDArray[np.float64], first: Rows, second: Rows) -> bool:
    """Whether two actions for each row look like independent draws from its probabilities."""
    taken, squares = probabilities[all_rows(first), first], (probabilities**2).sum(axis=1)

    def has_mean_of_squares(observed: NDArray[Any], mean_square: NDArray[Any]) -> bool:
        error = np.sqrt(abs((mean_square - squares**2).sum()))
        return bool(abs((observed - squares).sum()) <= _NEAR_TIES + _STANDARD_ERRORS * error)

    # If actions are drawn from p, two quantities have the expectation sum(p ** 2), or `squares`.
    # One is the probability of the drawn action. The other is whether two draws are equal.
    return (
        int((taken == 0).sum()) <= _NEAR_TIES
        and has_mean_of_squares(taken, (probabilities**3).sum(axis=1))
        and has_mean_of_squares(first == second, squares)
    )


def ignores_suits(player: Player, table: Table, kinds: NDArray[np.int64]) -> bool:
    """Whether the agent draws evenly among like cards, and plays the same if they are relabelled.

    `kinds` has each card's set of like cards. Each deal has a twin in which they are permuted.
    """
    generator = np.random.default_rng(0)
    games = _trial_deals(table, _DEALS)
    groups = [cards_in(kind) for kind in np.unique(kinds) if np.bitwise_count(kind) > 1]
    relabelled = np.tile(np.arange(NUM_CARDS), (len(games), 1))
    for cards in groups:
        relabelled[:, cards] = generator.permuted(relabelled[:, cards], axis=1)
    twins, decks = games.copy(), games["deck"].astype(np.int64)
    twins["deck"] = np.where(decks == NO_CARD, NO_CARD, np.take_along_axis(relabelled, decks, 1))
    deal_decks(twins)

    while len(rows := np.flatnonzero(games["phase"] != OVER)):
        masks, asked = _choices(games, rows)
        policy = masks.astype(np.float64)
        if len(own := rows[asked]):
            # Naming the waiting card declines a capture, so that action is like no other.
            alike = (masks[asked] > 0) & (games["pending"][own, None] != np.arange(NUM_CARDS))
            policy[asked] = stated = player.probabilities(games, own)
            in_twin = np.take_along_axis(player.probabilities(twins, own), relabelled[own], 1)
            spreads = [
                stated[:, cards].max(axis=1, initial=0, where=alike[:, cards])
                - stated[:, cards].min(axis=1, initial=1, where=alike[:, cards])
                for cards in groups
            ]
            if max(np.max(spreads, initial=0), abs(stated - in_twin).max()) > _ROUNDING:
                return False
        actions = quantiles(policy, generator.random(len(rows)))
        step_rows(games, rows, actions)
        step_rows(twins, rows, relabelled[rows, actions])
    return True


def _choices(games: Games, rows: Rows) -> tuple[NDArray[np.int8], NDArray[np.bool_]]:
    """The rows' action masks, and whether the agent has a choice in each.

    It takes the seats in turn, and meets a random player, because a response may make any move.
    """
    masks = observe_rows(games, rows)[1]
    return masks, (games["seat"][rows] == rows % games["players"][rows]) & (masks.sum(axis=1) > 1)


def _trial_deals(table: Table, size: int) -> Games:
    games = table.new_games(size)
    deal_numbered(games, all_rows(games), stream_key(0, Stream.AUDIT), all_rows(games))
    return games
