"""Names for information states and for like cards, as tabular methods need them."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ten_chinese_env.core import fields
from ten_chinese_env.core.bits import NO_CARD, NUM_CARDS, as_int, holds, several, without_lowest
from ten_chinese_env.core.game import legal
from ten_chinese_env.core.house_rules import NUM_RULES
from ten_chinese_env.core.information import hash_in, information_key, write_like_sets
from ten_chinese_env.core.intrinsics import lowest
from ten_chinese_env.core.jit import inlined, kernel
from ten_chinese_env.core.state import GAME, Game, Games
from ten_chinese_env.core.worlds import rebuild
from ten_chinese_env.observation import compact_exactly, impossible
from ten_chinese_env.worlds import draw_worlds


def information_keys(observations: ArrayLike, histories: ArrayLike) -> NDArray[np.uint64]:
    """A hash of all that each observer has seen: [B, D] and [B, 48, 6] to [B].

    Two keys are equal where only the suits of like cards differ. A key has perfect recall, covers
    the rules and a match's standings, and is the same in every process.
    """
    if histories is None:
        raise ValueError("a key has perfect recall, so it needs the histories")
    rows = compact_exactly(observations)
    worlds = draw_worlds(rows, histories, 0)
    # Standings may be fractions, so they are hashed by their bits. Adding 0 turns -0 into 0.
    matches = np.asarray(observations)[:, fields.STANDINGS :].astype(np.float32, "C") + 0
    keys = np.empty(len(rows), np.uint64)
    _write_keys(rows, matches.view(np.int32), worlds, np.empty(NUM_CARDS, np.int64), keys)
    return keys


def like_cards(observations: ArrayLike) -> NDArray[np.int64]:
    """For each card, the lowest card of the deck that plays like it: [B, D] to [B, 52].

    Under `optional_capture` a played card is also the action that declines a capture. Where it
    could capture a like card, it is given the highest card of its kind, to keep the two apart.
    """
    rows = compact_exactly(observations)
    labels = np.empty((len(rows), NUM_CARDS), np.int64)
    if (row := _write_labels(rows, np.zeros(2, GAME), np.empty(NUM_CARDS, np.int64), labels)) >= 0:
        raise impossible(row)
    return labels


@kernel
def _write_keys(
    rows: NDArray[np.int16],
    matches: NDArray[np.int32],
    worlds: Games,
    kinds: NDArray[np.int64],
    keys: NDArray[np.uint64],
) -> None:
    rules = np.uint64(0)
    for index in range(len(rows)):
        game = worlds[index]
        if index == 0 or not _same_rules(game, worlds[index - 1]):
            write_like_sets(game, kinds)
            rules = hash_in(np.uint64(game.cards), as_int(game.take_best))
            for column in fields.TABLE_COLUMNS:
                rules = hash_in(rules, as_int(rows[index, column]))
        key = rules ^ information_key(game, as_int(rows[index, fields.SEAT]), kinds)
        for column in range(matches.shape[1]):
            key = hash_in(key, as_int(matches[index, column]))
        keys[index] = key


@kernel
def _write_labels(
    rows: NDArray[np.int16], scratch: Games, kinds: NDArray[np.int64], labels: NDArray[np.int64]
) -> int:
    """Fill `labels`, and return -1 or the first row that no game could give."""
    for index in range(len(rows)):
        game, previous = scratch[index % 2], scratch[1 - index % 2]
        if not rebuild(rows[index], game):
            return index
        if not _same_rules(game, previous):
            write_like_sets(game, kinds)
        for card in range(NUM_CARDS):
            labels[index, card] = lowest(kinds[card])
        if game.pending != NO_CARD and holds(legal(game), as_int(game.pending)):
            alike = kinds[game.pending]
            if several(alike & legal(game)):
                while several(alike):
                    alike = without_lowest(alike)
                labels[index, game.pending] = lowest(alike)
    return -1


@inlined
def _same_rules(game: Game, other: Game) -> bool:
    same = game.cards == other.cards and game.players == other.players
    for card in range(NUM_CARDS):
        same &= game.values[card] == other.values[card]
    for rule in range(NUM_RULES):
        same &= game.rules[rule] == other.rules[rule]
    return same and game.take_best == other.take_best
