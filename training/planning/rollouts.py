"""Rollout values: what each action is worth if a model plays the rest of the deal in all seats.

An *option* is a way to make the next move, as a distribution over the 52 cards. All options of a
position are played out on the same worlds, with the same random draws, and the critic takes out the
luck of each flip. So their differences are far less noisy than their values.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.agents.protocol import quantiles
from ten_chinese_env.core import (
    NUM_TURNS,
    OVER,
    Games,
    Rows,
    all_rows,
    observe_rows,
)
from ten_chinese_env.support.tasks import raise_if_cancelled
from training.networks.features import representatives
from training.planning.beliefs import Beliefs
from training.planning.playing import LuckMeter, decide_rows, play_out, read_results
from training.solver.policies import Policy

Floats = NDArray[np.float64]

_AT_A_TIME = 8192  # About so many rollouts are played together, which bounds the memory.
_FIRST_WORLDS = 16  # Each later round of a race doubles the number so far.
_CONTENDING = 2.0  # An option stays in a race if so many standard errors would make it the best.
_MOST_DOUBT = 3.0  # A gain of so many standard errors is always believed.
# These three are shares of the deck's points.
_NEGLIGIBLE = 0.00015  # No world is spent on a gain below this.
_UNSEEN_OUTLIER = 0.025  # Errors allow for one world, not yet drawn, that differs by this much.
_USUAL_GAIN = 0.001  # A good player's mistakes get e times rarer for each such step in their size.


class Trial(NamedTuple):
    """Some options of a position, [options, 52], to be played out on a number of new worlds."""

    beliefs: Beliefs
    options: Floats
    worlds: int


@dataclasses.dataclass(frozen=True)
class Rollouts:
    """Values and chooses actions. Each position's result depends only on its own beliefs."""

    model: Policy
    critic: LuckMeter | None

    def margins(self, trials: Sequence[Trial]) -> list[Floats]:
        """For each trial, the mover's final margin after each option: [options, worlds]."""
        parts = np.cumsum([len(each.options) * each.worlds for each in trials]) // _AT_A_TIME
        groups = np.split(all_rows(parts), np.flatnonzero(np.diff(parts)) + 1)
        return [each for rows in groups for each in self._play([trials[row] for row in rows])]

    def _play(self, trials: Sequence[Trial]) -> list[Floats]:
        raise_if_cancelled()
        parts = []
        for beliefs, options, size in trials:
            worlds = beliefs.draw(size)
            # There is a draw for each turn and phase, so that the options' games stay in step.
            draws = beliefs.generator.random((size, NUM_TURNS, OVER), np.float32)
            for option in options:
                first = quantiles(option[None], beliefs.generator.random(size))
                parts.append((worlds, draws, first))
        games, draws, firsts = (
            np.concatenate(each, dtype=each[0].dtype) for each in zip(*parts, strict=True)
        )
        movers, rows = games["seat"].astype(np.int64), all_rows(games)
        decide_rows(games, rows, firsts)
        seating = np.zeros((len(games), games["players"][0]), np.int64)
        luck = play_out(games, [_Drawing(self.model, draws)], seating, self.critic)
        found = read_results(games, movers)[0] - luck[rows, movers]
        ends = np.cumsum([len(trial.options) * trial.worlds for trial in trials])
        return [
            part.reshape(-1, trial.worlds)
            for part, trial in zip(np.split(found, ends[:-1]), trials, strict=True)
        ]

    def choose(
        self, beliefs: Sequence[Beliefs], tried: NDArray[np.bool_], usual: Floats, most: Rows
    ) -> NDArray[np.bool_]:
        """For each position, the best like cards among those `tried`. Both are masks, [B, 52].

        Those that are likeliest under the probabilities `usual` are kept unless others seem better.
        A position gets at most about `most` rollouts, and fewer if its choice is clear sooner.
        """
        races = [_Race(*each) for each in zip(beliefs, tried, usual, most, strict=True)]
        while running := [race for race in races if race.next_worlds]:
            trials = [Trial(race.beliefs, race.options, race.next_worlds) for race in running]
            for race, margins in zip(running, self.margins(trials), strict=True):
                race.add(margins)
        return np.array([race.options[race.leader] > 0 for race in races])


def kinds_of_move(games: Games) -> NDArray[np.int8]:
    """For each legal card the lowest one that plays exactly like it, and else -1: [B, 52]."""
    return representatives(*observe_rows(games, all_rows(games)))


def has_choice(kinds: NDArray[np.int8], cards: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Whether each row's `cards` are of several `kinds_of_move`."""
    return np.asarray((cards & (kinds != (kinds * cards).max(axis=1, keepdims=True))).any(axis=1))


class _Race:
    """Successive elimination among one position's options. The usual one is first, and stays."""

    def __init__(
        self, beliefs: Beliefs, tried: NDArray[np.bool_], usual: Floats, most: int
    ) -> None:
        self.beliefs, self._rollouts_left = beliefs, most
        kinds = kinds_of_move(beliefs.game)[0]
        options = np.unique(kinds[tried])[:, None] == kinds
        self.options = options[np.argsort(-(options @ usual), kind="stable")].astype(np.float64)
        self.leader, self.next_worlds = 0, _FIRST_WORLDS * (len(options) > 1)
        self._margins = np.empty((len(options), 0))  # in shares of the deck's points

    def add(self, margins: Floats) -> None:
        """Take in a round's margins, drop the options that are beaten, and size the next round."""
        self._margins = np.hstack([self._margins, margins / self.beliefs.game["total"]])
        self._rollouts_left -= margins.size

        # Most options that seem better than the usual one only had luck. Under an exponential
        # prior, the gain to expect is the measured one less its variance over the prior's scale.
        gains, errors = self._compared_with(0)
        doubts = errors * np.minimum(errors / _USUAL_GAIN, _MOST_DOUBT)
        leader = int((gains - doubts).argmax())

        gains, errors = self._compared_with(leader)
        kept = gains + _CONTENDING * errors > _NEGLIGIBLE
        is_decided = not kept.any()
        kept[[0, leader]] = True
        self.options, self._margins = self.options[kept], self._margins[kept]
        self.leader = int(kept[:leader].sum())
        size = min(self._margins.shape[1], self._rollouts_left // len(self.options))
        self.next_worlds = 0 if is_decided or size < _FIRST_WORLDS else size

    def _compared_with(self, option: int) -> tuple[Floats, Floats]:
        """Each option's mean gain over one of them, and its standard error.

        Worlds come in the order of their hands, and each hand as often as it should. So only the
        variation from one world to the next is noise.
        """
        gains = self._margins - self._margins[option]
        squares = (np.diff(gains) ** 2).sum(axis=1) / 2 + _UNSEEN_OUTLIER**2
        squares[option] = 0
        return gains.mean(axis=1), np.sqrt(squares) / gains.shape[1]


class _Drawing(NamedTuple):
    """Plays by a policy, with draws that are fixed for each game, turn and phase."""

    policy: Policy
    draws: NDArray[np.float32]

    def promises(self, trait: str) -> bool:
        return trait == "skips_forced_moves"

    def choose(self, games: Games, rows: Rows, add_standings: Any) -> Rows:
        draws = self.draws[rows, games["turn"][rows], games["phase"][rows]]
        return quantiles(self.policy(games, rows), draws)
