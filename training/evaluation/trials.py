"""Trial deals, which test what an exact audit assumes about an agent before it relies on that."""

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
    all_rows,
    deal_decks,
    deal_numbered,
    observe_rows,
    step_rows,
)
from ten_chinese_env.support.seeds import Stream, stream_key
from ten_chinese_env.table import Table

_ACTION_DEALS, _SUIT_DEALS = 200, 3000
# Rounding depends on the batch, and can break a network's near tie either way. This many of the
# trial's moves may differ for that reason.
_NEAR_TIES = 4
_ROUNDING = 1e-5  # Probabilities that differ by less than this count as equal.


def acts_as_stated(player: Player, table: Table) -> bool:
    """Whether the agent's moves follow its `probabilities`, or repeat if it has none."""
    games = _trial_deals(table, _ACTION_DEALS)
    unexplained, excess, variance = 0, np.zeros(2), np.zeros(2)
    while len(rows := np.flatnonzero(games["phase"] != OVER)):
        actions, stated = player.choose(games, rows), player.probabilities(games, rows)
        # The reversed order exposes an agent that seeds its generator anew for each batch.
        again = player.choose(games, rows[::-1].copy())[::-1]
        taken = stated[all_rows(rows), actions]
        unexplained += int((taken == 0).sum())
        # If `act` draws from `probabilities`, then the probability of the action taken, and the
        # probability that a second draw repeats it, both have this mean.
        expected = (stated**2).sum(axis=1)
        excess += (taken - expected).sum(), ((again == actions) - expected).sum()
        variance += ((stated**3).sum(axis=1) - expected**2).sum(), (expected - expected**2).sum()
        step_rows(games, rows, actions)
    allowed = _NEAR_TIES + 5 * np.sqrt(abs(variance))
    return unexplained <= _NEAR_TIES and bool((abs(excess) <= allowed).all())


def ignores_suits(player: Player, table: Table, kinds: NDArray[np.int64]) -> bool:
    """Whether the agent draws evenly among like cards, and plays the same if they are relabelled.

    `kinds` has each card's set of like cards. The agent meets a random player, because a best
    response may make any move. Each deal has a twin in which the cards of every kind are permuted.
    """
    generator = np.random.default_rng(0)
    games = _trial_deals(table, _SUIT_DEALS)
    groups = [cards_in(kind) for kind in np.unique(kinds) if np.bitwise_count(kind) > 1]
    relabelled = np.tile(np.arange(NUM_CARDS), (len(games), 1))
    for cards in groups:
        relabelled[:, cards] = generator.permuted(relabelled[:, cards], axis=1)
    twins, decks = games.copy(), games["deck"].astype(np.int64)
    twins["deck"] = np.where(decks == NO_CARD, NO_CARD, np.take_along_axis(relabelled, decks, 1))
    deal_decks(twins)

    while len(rows := np.flatnonzero(games["phase"] != OVER)):
        policy = observe_rows(games, rows)[1].astype(np.float64)
        asked = (games["seat"][rows] == rows % 2) & (policy.sum(axis=1) > 1)
        if len(own := rows[asked]):
            # Naming the waiting card declines a capture, so that action is like no other.
            alike = (policy[asked] > 0) & (games["pending"][own, None] != np.arange(NUM_CARDS))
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


def _trial_deals(table: Table, size: int) -> Games:
    games = table.new_games(size)
    deal_numbered(games, all_rows(games), stream_key(0, Stream.AUDIT), all_rows(games))
    return games
