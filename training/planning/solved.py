"""The two-player endings that an agent can reach against itself, each solved once.

An onlooker who knows the agent can list the hands with which it would have made all of a seat's
moves. The ending is solved for those hands. As that takes public facts alone, the answer is the
same whichever seat asks, and whenever.
"""

import itertools
from collections import OrderedDict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core import (
    FIVE,
    NO_CARD,
    NUM_CARDS,
    NUM_PLAYS,
    NUM_TURNS,
    PLAY,
    Games,
    Rows,
    advance,
    all_rows,
    best_capture,
    house_rules,
    kernel,
    observe_rows,
    points,
    rewind,
    rows_using_only,
    rule_set,
)
from training.planning.beliefs import (
    ENDING_START,
    MAX_TURNS,
    Beliefs,
    possible_worlds,
    replace_hands,
    weigh,
)
from training.planning.choices import CHOOSING_TURNS, list_choices, set_numbers, then_shown
from training.planning.equilibrium import Strategy, find_equilibrium
from training.planning.lookahead import Scratch, is_best, new_scratch, open_hand_values
from training.planning.policies import Policy, distinct
from training.planning.transitions import EVERY_CARD, HIDDEN, MEMBERS, tabulate

_AT_ONCE = 16  # endings whose hands are listed together
_KEPT = 4096  # endings, of some 50 KB each: as many as an evaluation has games in play
_MOST_WORLDS = 2000  # of 18,480. So many take some 600 MB to solve.

# Every hand, and one that the other seat could hold beside it.
_HANDS = (1 << np.array(list(itertools.combinations(range(HIDDEN), MAX_TURNS)))).sum(axis=1)
_PAIRS = np.c_[_HANDS, (1 << MEMBERS[EVERY_CARD ^ _HANDS, :MAX_TURNS]).sum(axis=1)]

# The fields of a game that tell one ending from another.
_PUBLIC = ("layout", "piles", "shown", "took", "values", "take_best", "rules")
# The house rules under which a seat knows only its hand, and may always take the richest capture.
_HANDLED_RULES = rule_set(house_rules.ANY_FOUR_TO_DEALER, house_rules.RED_FIVES_BONUS)


class _Ending(NamedTuple):
    cards: Rows  # the hidden ones, in order
    ranges: tuple[Rows, Rows]  # the hands that each seat may hold at the start
    strategy: Strategy


class SolvedEndings:
    """Equilibrium play for an agent whose `policy` before the ending leaves nothing to chance."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._endings: OrderedDict[bytes, _Ending | None] = OrderedDict()

    def advice(self, games: Games) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """For two-player games in their endings, [B, 52] each: chances to play by, or else actions
        that are all as good. A row has neither if the agent would not have come to its position.
        """
        chances = np.zeros((len(games), NUM_CARDS))
        good = np.zeros(chances.shape, np.bool_)
        covered = (games["phase"] == PLAY) & (games["turn"] < ENDING_START + CHOOSING_TURNS)
        rows = np.flatnonzero(covered & (games["first_turn"] < ENDING_START) & _rules_fit(games))
        roots = games.take(rows)
        rewind(roots, np.full(len(rows), ENDING_START))
        if not len(kept := np.flatnonzero(_took_richest(roots.copy(), games.take(rows)))):
            return chances, good
        rows, roots = rows[kept], roots.take(kept)
        facts = [roots[name].reshape(len(rows), -1).copy().view(np.uint8) for name in _PUBLIC]
        public = np.hstack(facts)
        firsts, groups = distinct(public.astype(np.uint32))
        endings = self._look_up([row.tobytes() for row in public[firsts]], roots.take(firsts))
        scratch = new_scratch()
        for group, ending in enumerate(endings):
            if ending:
                own = rows[groups == group]
                chances[own] = _chances(ending, games.take(own))
                if len(own := own[~chances[own].any(axis=1)]):
                    good[own] = _plain_actions(ending, games.take(own), group, scratch)
        return chances, good

    def _look_up(self, names: list[bytes], roots: Games) -> list[_Ending | None]:
        new = np.flatnonzero([name not in self._endings for name in names])
        for start in range(0, len(new), _AT_ONCE):
            part = new[start : start + _AT_ONCE]
            for index, ending in zip(part, _solve(roots.take(part), self._policy), strict=True):
                self._endings[names[index]] = ending
        for name in names:
            self._endings.move_to_end(name)
        found = [self._endings[name] for name in names]
        while len(self._endings) > _KEPT:
            self._endings.popitem(last=False)
        return found


def _rules_fit(games: Games) -> NDArray[np.bool_]:
    """Whether the seats know no more than their hands, and the richest capture is always best."""
    club, diamond, heart, spade = games["values"][:, 4 * FIVE : 4 * FIVE + 4].T
    poor_red = np.minimum(diamond, heart) <= np.maximum(club, spade)
    bonus_misleads = poor_red & (games["rules"][:, house_rules.RED_FIVES_BONUS] > 0)
    return np.asarray(rows_using_only(games, _HANDLED_RULES) & ~bonus_misleads)


@kernel
def _took_richest(past: Games, games: Games) -> NDArray[np.bool_]:
    """Whether each capture from `past` on was as rich as it could be, as the solver takes it."""
    richest = np.ones(len(games), np.bool_)
    for row in range(len(games)):
        game = past[row]
        while game.num_actions < games[row].num_actions:
            action = games[row].actions[game.num_actions]
            if game.pending != NO_CARD:
                most = points(best_capture(game, game.pending), game.values)
                richest[row] &= game.values[action] == most
            advance(game, games[row].actions)
    return richest


def _solve(roots: Games, policy: Policy) -> list[_Ending | None]:
    hidden = _as_flags(roots["hands"][:, 0] | roots["hands"][:, 1], np.arange(NUM_CARDS))
    hidden[all_rows(roots)[:, None], roots["deck"][:, -2 * MAX_TURNS :]] = 1
    cards = hidden.nonzero()[1].reshape(len(roots), HIDDEN)
    first = _ranges(roots, cards, 0, policy)
    going = np.flatnonzero([len(each) for each in first])
    endings: list[_Ending | None] = [None] * len(roots)
    if not len(going):
        return endings
    for row, second in zip(going, _ranges(roots.take(going), cards[going], 1, policy), strict=True):
        left, right = np.nonzero(first[row][:, None] & second == 0)
        if 0 < len(left) <= _MOST_WORLDS:
            transitions = tabulate(roots[row : row + 1], cards[row])
            turns = list_choices(transitions, np.c_[first[row][left], second[right]])
            endings[row] = _Ending(cards[row], (first[row], second), find_equilibrium(turns))
    return endings


def _ranges(roots: Games, cards: Rows, seat: int, policy: Policy) -> list[Rows]:
    """For each game, the hands with which `policy` makes all the moves that `seat` has made."""
    positions = all_rows(roots).repeat(len(_HANDS))
    flags = _as_flags(_PAIRS[:, ::-1] if seat else _PAIRS, np.arange(HIDDEN))
    worlds = roots.take(positions)
    hands = np.einsum("hsc,rc->rhs", flags, 1 << cards).reshape(-1, 2)
    replace_hands(worlds, hands, np.zeros_like(positions))
    worlds["seat"] = 1 - seat  # the one that weighs the other's moves
    beliefs = Beliefs(worlds, positions, np.full(len(worlds), 1 / len(_HANDS)))
    worlds, positions, _ = weigh(beliefs, policy, strict=True)[0]
    held = worlds["hands"][:, seat]
    return [_numbered(held[positions == row], cards[row]) for row in all_rows(roots)]


def _chances(ending: _Ending, games: Games) -> NDArray[np.float64]:
    """The strategy in the games whose information sets it has."""
    shown = np.zeros(len(games), np.int64)
    for column in games["shown"][:, NUM_PLAYS - HIDDEN :].T:
        numbers = np.asarray(ending.cards.searchsorted(column))
        shown = np.where(column < 0, shown, then_shown(shown, numbers))
    hands = _numbered(games["hands"][all_rows(games), games["seat"]], ending.cards)
    chances = np.zeros((len(games), NUM_CARDS))
    actions = ending.cards[MEMBERS[hands, :MAX_TURNS]]
    np.put_along_axis(chances, actions, ending.strategy.chances(set_numbers(shown, hands)), axis=1)
    return chances


def _plain_actions(
    ending: _Ending, games: Games, context: int, scratch: Scratch
) -> NDArray[np.bool_]:
    """The actions that do best with open hands, over the worlds that the ranges leave.

    `context` is the ending's own number in the memo of `scratch`.
    """
    worlds, positions, _ = possible_worlds(games)
    held = np.ones(len(worlds), np.bool_)
    for seat, hands in enumerate(ending.ranges):
        own_turns = np.arange(ENDING_START + seat, NUM_TURNS, 2)
        played = worlds["shown"][:, 2 * own_turns].astype(np.int64)
        dealt = worlds["hands"][:, seat] | np.where(played < 0, 0, 1 << played.clip(0)).sum(axis=1)
        held &= np.isin(_numbered(dealt, ending.cards), hands)
    worlds, positions = worlds[held], positions[held]
    totals = np.zeros((len(games), NUM_CARDS))
    np.add.at(totals, positions, open_hand_values(worlds, np.full(len(worlds), context), *scratch))
    legal = observe_rows(games, all_rows(games))[1] != 0
    return is_best(np.where(legal, totals, -np.inf)) & np.isin(all_rows(games), positions)[:, None]


def _as_flags(sets: Rows, cards: Rows) -> Rows:
    """Whether each set has each card."""
    return sets[..., None] >> cards & 1


def _numbered(sets: Rows, cards: Rows) -> Rows:
    """Sets of hidden cards, by their places in `cards`."""
    return _as_flags(sets, cards) @ (1 << np.arange(HIDDEN))
