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
    observe_rows,
    step_rows,
)
from training.networks.critic import STEP_VALUES, StepEvaluation
from training.networks.features import MAX_OPTIONS, POINTS_UNIT, list_options, representatives
from training.networks.outcomes import NUM_GROUPS
from training.trainer.ppo.arena import Arena
from training.trainer.ppo.returns import compute_returns

# These are the encoded inputs that the policy keeps for the update. Each decision has one row.
Inputs = tuple[NDArray[Any], ...]

# The policy, as a function of a step's games, observations, options and the rows that have a
# choice. It returns those rows' inputs and the logits of their options, [rows, 12].
Decide = Callable[
    [Games, NDArray[np.int16], NDArray[np.int8], Rows], tuple[Inputs, NDArray[np.float32]]
]


class Decisions(NamedTuple):
    """N decisions that the policy learns from. A decision's options are its distinct actions.

    The options are the first axis of each array, because that makes the loss's sums over them fast.
    """

    cards: Any  # [12, N] zero off the mask
    masks: Any  # [12, N] which options there are
    probabilities: Any  # [12, N] when the decision was made
    advantages: Any  # [12, N] the critic's, for every option; zero off the mask
    picks: Any  # [N] which option was taken
    td_errors: Any  # [N] what the critic missed, for the option taken
    returns: Any  # [N] the payoff still to come


class Step(NamedTuple):
    """One decision in each of B games."""

    games: Games  # as they were before it
    options: NDArray[np.int8]  # [B, 12] distinct actions, padded with -1
    probabilities: NDArray[np.float32]  # [B, 12]
    picks: NDArray[np.int64]  # [B] which option was taken
    done: NDArray[np.bool_]  # [B]
    chosen: NDArray[np.bool_]  # [B] whether the policy chose: the move was its own, and not forced
    inputs: Inputs  # of the policy, for the chosen rows

    @property
    def actions(self) -> NDArray[np.int64]:
        return self.options[all_rows(self.games), self.picks].astype(np.int64)


class EvaluatedStep(NamedTuple):
    """The critic's values for a step, and the positions of the M games that it will learn from.

    The critic reads a position as nine tokens, one for each group of ranks (see `outcomes.py`).
    A turn ends with a flip of the stock's top card, which changes one group. So the positions
    before and after the flip share eight tokens, and ten tokens describe both.

    `banked` is the payoff that each player has already won. A *place* is a seat, counted from the
    player who moves.
    """

    values: NDArray[Any]  # [B] of STEP_VALUES
    flipped: NDArray[np.bool_]  # [B]
    rows: Rows  # [M]
    tokens: NDArray[np.float32]  # [10, M, F]: the first nine before the flip, the last nine after
    banked: NDArray[np.float32]  # [M, 2, 4] by place
    known: NDArray[np.bool_]  # [M, 2] whether the game really passed through each position


class Positions(NamedTuple):
    """M positions for the critic to learn from. Players are in order of play from the mover."""

    tokens: list[NDArray[np.float32]]  # those of each step's `EvaluatedStep`
    banked: NDArray[np.float32]  # [M, 2, 4]
    targets: NDArray[np.float32]  # [M, 2, 4] the payoff still to come
    weights: NDArray[np.float32]  # [M, 2, 4] zero for an empty place, or where there is no target


class Rollout(NamedTuple):
    """All that an update learns from."""

    decisions: Decisions  # step by step
    games: list[Games]  # as they were before each step
    rows: list[Rows]  # of each step's decisions, in its games
    inputs: list[Inputs]  # what the policy kept of them
    positions: Positions

    @property
    def sizes(self) -> list[int]:
        """The number of decisions in each step."""
        return [len(rows) for rows in self.rows]


def play_step(arena: Arena, decide: Decide, generator: np.random.Generator) -> Step:
    """Make one move in every game, by the policy or by an opponent."""
    games, rows = arena.games, all_rows(arena.games)
    observations, masks = observe_rows(games, rows)
    options, mine = list_options(representatives(observations, masks)), arena.learner_moves()
    for player, theirs in arena.opponent_moves(~mine):
        actions = player.choose(games, theirs)
        # An opponent's action becomes the row's only option. It is then played like a forced move,
        # and the policy does not learn from it.
        options[theirs], options[theirs, 0] = NO_CARD, actions
    chosen = options[:, 1] != NO_CARD
    inputs, logits = decide(games, observations, options, np.flatnonzero(chosen))
    probabilities, picks = _sample(logits, options, generator.random(len(rows)))
    before = games.view(np.uint8).copy().view(games.dtype)  # NumPy copies records slowly
    step = Step(before, options, probabilities, picks, np.empty(len(rows), bool), chosen, inputs)
    step_rows(games, rows, step.actions)
    step.done[:] = games["phase"] == OVER
    return step


def keep_what_happened(evaluation: StepEvaluation, rows: Rows) -> EvaluatedStep:
    """Of all the outcomes that the critic valued, keep those that the games in `rows` reached."""
    step_values, found = evaluation
    ids, banked, known, flipped = _what_happened(found.outcomes, found.groups, len(step_values))
    tokens = found.tokens.take(ids.take(rows, 1), 0)
    return EvaluatedStep(step_values, flipped, rows, tokens, banked[rows], known[rows])


def assemble(steps: list[Step], evaluated: list[EvaluatedStep], gae_lambda: float) -> Rollout:
    """Work out the policy's advantages and the critic's targets."""

    def stacked(pick: Callable[[Any], Any], items: list[Any] = steps) -> NDArray[Any]:
        return np.array([pick(item) for item in items])

    # NumPy copies records field by field, which is slow.
    step_values = stacked(lambda each: each.values.view(np.uint8), evaluated).view(STEP_VALUES)
    seats, players = stacked(lambda s: s.games["seat"]), stacked(lambda s: s.games["players"])
    done, flipped = stacked(lambda s: s.done), stacked(lambda each: each.flipped, evaluated)
    returns = compute_returns(step_values, seats, flipped, done, gae_lambda)

    chosen = np.flatnonzero(stacked(lambda s: s.chosen))

    def of_chosen(array: NDArray[Any]) -> NDArray[Any]:
        """From [T, B] to [N], or from [T, B, K] to [K, N]."""
        return np.ascontiguousarray(array.reshape(-1, *array.shape[2:]).take(chosen, 0).T)

    options, values = of_chosen(stacked(lambda s: s.options)), of_chosen(step_values["options"])
    probabilities = of_chosen(stacked(lambda s: s.probabilities))
    expected, td_errors = (probabilities * values).sum(0), of_chosen(returns.td_errors)
    scores, totals = stacked(lambda s: s.games["scores"]), stacked(lambda s: s.games["total"])
    margins = np.take_along_axis(scores, seats[..., None], 2)[..., 0] - scores.sum(2) / players
    so_far = of_chosen(margins * POINTS_UNIT / totals).astype(np.float32)
    decisions = Decisions(
        cards=options.clip(0),
        masks=options != NO_CARD,
        probabilities=probabilities,
        advantages=(values - expected) * (options != NO_CARD),
        picks=of_chosen(stacked(lambda s: s.picks)),
        td_errors=td_errors,
        returns=expected + td_errors - so_far,
    )

    # The rest builds the critic's targets, for the sample of games that it learns from. Returns
    # are by seat, and the critic counts players from the mover, so they are reordered.
    kept = np.arange(len(steps))[:, None], stacked(lambda each: each.rows, evaluated)
    seats, players, places = seats[kept], players[kept], np.arange(MAX_PLAYERS)
    seat_by_place = ((seats[..., None] + places) % players[..., None])[:, :, None]
    targets = np.stack([returns.after_action[kept], returns.after_step[kept]], axis=2)
    targets = np.take_along_axis(targets, seat_by_place, axis=3)
    banked, known = (
        stacked(lambda each: each.banked, evaluated),
        stacked(lambda each: each.known, evaluated),
    )
    # Leave out the rollout's last positions, whose targets would be the critic's own values.
    known[-1, :, 1] = False
    weights = (
        known[..., None]
        * ((places < players[..., None]) / players[..., None].astype(np.float32))[:, :, None]
    )
    flat = (array.reshape(-1, 2, MAX_PLAYERS) for array in (banked, targets - banked, weights))
    positions = Positions([each.tokens for each in evaluated], *flat)
    games, rows = [step.games for step in steps], [np.flatnonzero(step.chosen) for step in steps]
    return Rollout(decisions, games, rows, [step.inputs for step in steps], positions)


@kernel
def _sample(
    logits: NDArray[np.float32], options: NDArray[np.int8], uniform: NDArray[np.float64]
) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Return the softmax over each row's options, and the index of one option drawn from it.

    `logits` leaves out the rows that have only one option, so it may be shorter than `options`.
    """
    probabilities = np.zeros(options.shape, np.float32)
    picks, source = np.zeros(len(options), np.int64), 0
    for row in range(len(options)):
        weights, size, top = probabilities[row], 0, -np.inf
        if options[row, 1] == NO_CARD:
            weights[0] = 1
            continue
        while size < MAX_OPTIONS and options[row, size] != NO_CARD:
            weights[size] = logits[source, size]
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
    """The indices of each game's tokens, and its `banked`, `known` and `flipped`."""
    ids = np.zeros((NUM_GROUPS + 1, size), np.int64)
    banked = np.zeros((size, 2, MAX_PLAYERS), np.float32)
    known, flipped = np.zeros((size, 2), np.bool_), np.zeros(size, np.bool_)
    action = 0
    for index in range(len(outcomes)):
        outcome = outcomes[index]
        if not outcome.happened:
            continue
        row, changed, phase = outcome.row, outcome.group, int(outcome.after_flip)
        # A game's action is listed before its flip, whose `option` is -1. `action` is the index of
        # the action's outcome. Its nine tokens are rotated so that the group that changes comes
        # first, and that group's new token is stored tenth.
        action, flipped[row] = (action, True) if outcome.option < 0 else (index, False)
        for slot in range(NUM_GROUPS):
            ids[slot, row] = groups[action, (changed + slot) % NUM_GROUPS]
        ids[NUM_GROUPS, row] = groups[index, changed]
        known[row, phase] = outcome.settled and not outcome.final
        for place in range(MAX_PLAYERS):
            banked[row, phase, place] = outcome.banked[place]
    return ids, banked, known, flipped
