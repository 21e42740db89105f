"""Playing a rollout, and turning it into the policy's and the critic's training data."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.core import (
    MAX_PLAYERS,
    NO_CARD,
    OVER,
    Games,
    Rows,
    all_rows,
    kernel,
    margin,
    observe_rows,
    step_rows,
)
from ten_chinese_env.table import describe_illegal
from training.networks.critic import VERDICT, Judgement
from training.networks.features import MAX_OPTIONS, POINTS_UNIT, list_options, representatives
from training.networks.outcomes import NUM_GROUPS
from training.trainer.ppo.actor import Decide, Inputs
from training.trainer.ppo.arena import Arena
from training.trainer.ppo.fast_path import DECISION
from training.trainer.ppo.returns import compute_returns


class Step(NamedTuple):
    """One decision in each of B games, of which the policy made `chosen`."""

    games: Games  # as they were before it
    options: NDArray[np.int8]  # [B, 12] distinct actions, padded with -1
    probabilities: NDArray[np.float32]  # [B, 12]
    picks: NDArray[np.int64]  # [B] which option was taken
    done: NDArray[np.bool_]  # [B]
    chosen: NDArray[np.bool_]  # [B] False for an opponent's move, and for a forced one
    inputs: Inputs  # of the policy, for the chosen rows

    @property
    def actions(self) -> NDArray[np.int64]:
        return self.options[all_rows(self.games), self.picks].astype(np.int64)


class Judged(NamedTuple):
    """The critic's view of a step, and the positions of the M games that it will learn from.

    A game's two positions, before and after the flip, share 8 tokens.
    """

    verdicts: NDArray[Any]  # [B]
    flipped: NDArray[np.bool_]  # [B]
    rows: Rows  # [M]
    tokens: NDArray[
        np.float32
    ]  # [10, M, F]: the first nine before the flip, the last nine after it
    banked: NDArray[np.float32]  # [M, 2, 4] by place
    known: NDArray[np.bool_]  # [M, 2] whether the game really passed through each position


class Positions(NamedTuple):
    """M positions for the critic, by place from the mover."""

    tokens: list[NDArray[np.float32]]  # those of each step's `Judged`
    banked: NDArray[np.float32]  # [M, 2, 4]
    targets: NDArray[np.float32]  # [M, 2, 4] the payoff still to come
    weights: NDArray[np.float32]  # [M, 2, 4] zero for an empty place, or where there is no target


def play_step(arena: Arena, decide: Decide, generator: np.random.Generator) -> Step:
    games, rows = arena.games, all_rows(arena.games)
    observations, masks = observe_rows(games, rows)
    options, mine = list_options(representatives(observations, masks)), arena.learner_moves()
    for player, theirs in arena.opponent_moves(~mine):
        actions = player.choose(games, theirs)
        if (index := step_rows(games[theirs], all_rows(theirs), actions)) >= 0:
            what = "chose " + describe_illegal(games[theirs[index]], actions[index])
            raise ValueError(player.blame(what, games, theirs[index : index + 1]))
        options[theirs], options[theirs, 0] = NO_CARD, actions
    chosen = options[:, 1] != NO_CARD
    inputs, logits = decide(observations, options, np.flatnonzero(chosen))
    probabilities, picks = _sample(logits, options, generator.random(len(rows)))
    step = Step(
        _copy(games), options, probabilities, picks, np.empty(len(rows), bool), chosen, inputs
    )
    step_rows(games, rows, step.actions)
    step.done[:] = games["phase"] == OVER
    return step


def keep_what_happened(judgement: Judgement, rows: Rows) -> Judged:
    verdicts, found = judgement
    ids, banked, known, flipped = _what_happened(found.outcomes, found.groups, len(verdicts))
    tokens = found.tokens.take(ids.take(rows, 1), 0)
    return Judged(verdicts, flipped, rows, tokens, banked[rows], known[rows])


def assemble(
    steps: list[Step], judged: list[Judged], gae_lambda: float
) -> tuple[NDArray[Any], Positions]:
    """The policy's decisions, as an array of DECISION, and the critic's positions."""

    def stacked(pick: Callable[[Any], Any], items: list[Any] = steps) -> NDArray[Any]:
        return np.array([pick(item) for item in items])

    # NumPy copies records field by field, which is slow.
    verdicts = stacked(lambda each: each.verdicts.view(np.uint8), judged).view(VERDICT)
    seats, players = stacked(lambda s: s.games["seat"]), stacked(lambda s: s.games["players"])
    done, flipped = stacked(lambda s: s.done), stacked(lambda each: each.flipped, judged)
    returns = compute_returns(verdicts, seats, flipped, done, gae_lambda)

    decisions, size = np.empty(seats.size, DECISION), 0
    for step, values, surprise in zip(steps, verdicts, returns.surprise, strict=True):
        choices = step.chosen, step.options, step.probabilities, step.picks
        size = _add_decisions(decisions, size, step.games, *choices, values, surprise)

    kept = np.arange(len(steps))[:, None], stacked(lambda each: each.rows, judged)
    seats, players, places = seats[kept], players[kept], np.arange(MAX_PLAYERS)
    seat_by_place = ((seats[..., None] + places) % players[..., None])[:, :, None]
    targets = np.stack([returns.after_action[kept], returns.after_step[kept]], axis=2)
    targets = np.take_along_axis(targets, seat_by_place, axis=3)
    banked, known = (
        stacked(lambda each: each.banked, judged),
        stacked(lambda each: each.known, judged),
    )
    known[-1, :, 1] = False  # its target would be the critic's own value
    weights = (
        known[..., None]
        * ((places < players[..., None]) / players[..., None].astype(np.float32))[:, :, None]
    )
    flat = (array.reshape(-1, 2, MAX_PLAYERS) for array in (banked, targets - banked, weights))
    return decisions[:size], Positions([each.tokens for each in judged], *flat)


@kernel
def _copy(games: Games) -> Games:
    """NumPy copies records field by field, which is slow."""
    return games.copy()


@kernel
def _add_decisions(
    decisions: NDArray[Any],
    size: int,
    games: Games,
    chosen: NDArray[np.bool_],
    options: NDArray[np.int8],
    probabilities: NDArray[np.float32],
    picks: NDArray[np.int64],
    verdicts: NDArray[Any],
    surprise: NDArray[np.float32],
) -> int:
    """Write a step's decisions after the first `size`, and return how many there then are."""
    for row in range(len(games)):
        if not chosen[row]:
            continue
        decision, game, values = decisions[size], games[row], verdicts[row].options
        expected, size = np.float32(0), size + 1
        for option in range(MAX_OPTIONS):
            expected += probabilities[row, option] * values[option]
        for option in range(MAX_OPTIONS):
            decision.options[option] = options[row, option]
            decision.probabilities[option] = probabilities[row, option]
            decision.advantages[option] = values[option] - expected
        so_far = margin(game.scores, game.players, game.seat) * POINTS_UNIT / game.total
        decision.pick, decision.surprise = picks[row], surprise[row]
        decision.value = expected + surprise[row] - so_far
    return size


@kernel
def _sample(
    logits: NDArray[np.float32], options: NDArray[np.int8], uniform: NDArray[np.float64]
) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Draw from a softmax over each row's options. `logits` has no rows for lone options."""
    probabilities = np.zeros(options.shape, np.float32)
    picks, source = np.zeros(len(options), np.int64), 0
    for row in range(len(options)):
        weights, size, top = probabilities[row], 0, -np.inf
        if options[row, 1] == NO_CARD:
            weights[0] = 1
            continue
        while size < MAX_OPTIONS and options[row, size] != NO_CARD:
            weights[size] = logits[source, options[row, size]]
            size, top = size + 1, max(top, weights[size])
        source, total, below = source + 1, 0.0, 0.0
        for option in range(size):
            weights[option] = np.exp(np.float32(max(weights[option] - top, -30)))
            total += weights[option]
        for option in range(size):
            picks[row] = option if below <= uniform[row] else picks[row]
            weights[option] /= total
            below += weights[option]
    return probabilities, picks


@kernel
def _what_happened(
    outcomes: NDArray[Any], groups: NDArray[np.int32], size: int
) -> tuple[NDArray[np.int64], NDArray[np.float32], NDArray[np.bool_], NDArray[np.bool_]]:
    ids = np.zeros((NUM_GROUPS + 1, size), np.int64)
    banked = np.zeros((size, 2, MAX_PLAYERS), np.float32)
    known, flipped = np.zeros((size, 2), np.bool_), np.zeros(size, np.bool_)
    action = 0
    for index in range(len(outcomes)):
        outcome = outcomes[index]
        if not outcome.happened:
            continue
        row, changed, phase = outcome.row, outcome.group, int(outcome.after_flip)
        action, flipped[row] = (action, True) if outcome.option < 0 else (index, False)
        for slot in range(NUM_GROUPS):
            ids[slot, row] = groups[action, (changed + slot) % NUM_GROUPS]
        ids[NUM_GROUPS, row] = groups[index, changed]
        known[row, phase] = outcome.settled and not outcome.final
        for place in range(MAX_PLAYERS):
            banked[row, phase, place] = outcome.banked[place]
    return ids, banked, known, flipped
