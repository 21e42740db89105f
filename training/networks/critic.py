"""The critic: a value network that sees all hands, and nothing of the stock's order.

The trainer uses it to value every action and every flip, and the corrected estimator and rollouts
to take the luck of the flips out of a result.
"""

from typing import Any, NamedTuple

import numpy as np
import pydantic
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from ten_chinese_env.core import (
    FLIP,
    MARGIN,
    MAX_PLAYERS,
    NO_CARD,
    PAR,
    Games,
    Rows,
    kernel,
    seat_at,
)
from ten_chinese_env.support.files import StrPath
from ten_chinese_env.support.tasks import share
from training.networks.calling import to_device
from training.networks.checkpoints import Made
from training.networks.features import MAX_OPTIONS, POINTS_UNIT
from training.networks.fused import FusedCritic, fuse_critic
from training.networks.outcomes import GROUP_TOKEN_SIZE, Outcomes, list_outcomes
from training.networks.rank_net import MAX_WIDTH
from training.networks.tensor_files import (
    FileHeader,
    assign_weights,
    read_header,
    read_tensors,
    write_tensors,
)
from training.released import released_weights

_OUTPUTS = 2 * MAX_PLAYERS  # for each place, before the turn's flip and after it
_CHUNK = 256  # games at a time, to stay in the CPU's cache

# The critic's values for one decision and the flip after it. They are by seat, and are the whole
# deal's payoff in the critic's units. Where no flip follows, its two values are zero.
STEP_VALUES = np.dtype(
    [
        ("options", np.float32, (MAX_OPTIONS,)),  # Q, for the mover
        ("action_mean", np.float32, (MAX_PLAYERS,)),  # over the options, by their probabilities: V
        ("action_taken", np.float32, (MAX_PLAYERS,)),
        ("flip_mean", np.float32, (MAX_PLAYERS,)),
        ("flip_drawn", np.float32, (MAX_PLAYERS,)),
    ],
    align=True,
)


class StepEvaluation(NamedTuple):
    values: NDArray[Any]  # [B] of STEP_VALUES
    outcomes: Outcomes


class Critic(nn.Module):
    """A shared MLP reads each of the nine groups, and a small head reads their sum."""

    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.width, pooled = width, max(width // 2, 2 * _OUTPUTS)
        self.group = nn.Sequential(  # no biases, so a group that is played out adds nothing
            nn.Linear(GROUP_TOKEN_SIZE, width, bias=False),
            nn.ReLU(inplace=True),
            nn.Linear(width, width, bias=False),
            nn.ReLU(inplace=True),
            nn.Linear(width, pooled, bias=False),
        )
        self.standing = nn.Linear(MAX_PLAYERS, pooled)
        self.head = nn.Linear(pooled, _OUTPUTS)

    def forward(self, pooled: Tensor, banked: Tensor | None) -> Tensor:
        """The payoff still to come, [..., 2, 4], from a sum of `group` outputs.

        What is `banked` matters only where the payoff is not the margin.
        """
        mixed = pooled if banked is None else pooled + self.standing(banked)
        return (pooled[..., :_OUTPUTS] + self.head(mixed.relu())).unflatten(-1, (2, MAX_PLAYERS))

    def read(self, tokens: Tensor) -> Tensor:
        """`group(tokens)`, by the quickest way that there is for their type."""
        if fused := self.fused(tokens.dtype):
            return fused.read(tokens, self.group)
        with torch.autocast(tokens.device.type, torch.bfloat16, tokens.dtype != torch.float32):
            return self.group(tokens).float()

    def before_and_after_flip(self, tokens: Tensor, banked: Tensor | None) -> Tensor:
        """The payoff still to come before M flips and after them: [M, 2, 4].

        A flip changes one group. So of `tokens` [10, M, F], the first nine are the position before
        it, and the last nine the position after it.
        """
        before, shared, after = self.read(tokens).split([1, len(tokens) - 2, 1])
        pooled = shared.sum(0) + torch.cat([before, after])  # [2, M, ...]
        both: Tensor = self(pooled.transpose(0, 1), banked)
        return both.diagonal(0, 1, 2).transpose(1, 2)  # each position's output for its own phase

    def fused(self, dtype: torch.dtype) -> FusedCritic | None:
        """Kernels for the present weights, or None if only torch can compute them in `dtype`."""
        return fuse_critic(self.group, self.head, dtype)

    def evaluate_step(
        self,
        games: Games,
        options: NDArray[np.int8],
        probabilities: NDArray[np.float32],
        actions: NDArray[np.int64],
        reward: int = MARGIN,
        dtype: torch.dtype = torch.float32,
        fused: FusedCritic | None = None,
    ) -> StepEvaluation:
        """Value all that `list_outcomes` finds. `probabilities` are those of the options.

        Calls with the same weights save time by sharing what `fused` gave.
        """
        found = list_outcomes(games, options, actions, reward)
        to_come = self._value(found, reward != MARGIN, dtype, fused).reshape(-1, 2, MAX_PLAYERS)
        step_values = np.zeros(len(games), STEP_VALUES)
        _sum_up(games, found.outcomes, to_come, probabilities, reward != PAR, step_values)
        return StepEvaluation(step_values, found)

    def flip_luck(self, games: Games, rows: Rows | None = None) -> NDArray[np.float64]:
        """For games about to flip: the top card's value less the possible ones' mean, [B, 4].

        It is in points of margin, by seat, and its expectation is zero whatever the weights are.
        """
        chosen = games if rows is None else games.take(rows)
        if (chosen["phase"] != FLIP).any():
            raise ValueError("flip_luck needs games that are about to flip")
        luck, fused = np.empty((len(chosen), MAX_PLAYERS)), self.fused(torch.float32)

        def measure(start: int) -> None:
            some = chosen[start : start + _CHUNK]
            no_options = np.full((len(some), MAX_OPTIONS), NO_CARD, np.int8)
            no_choice = (
                no_options,
                np.zeros(no_options.shape, np.float32),
                np.full(len(some), NO_CARD),
            )
            values = self.evaluate_step(some, *no_choice, fused=fused).values
            luck[start : start + _CHUNK] = values["flip_drawn"] - values["flip_mean"]

        share(measure, range(0, len(chosen), _CHUNK))
        return np.asarray(luck * (chosen["total"][:, None] / POINTS_UNIT))

    @torch.no_grad()
    def _value(
        self, found: Outcomes, reads_standing: bool, dtype: torch.dtype, fused: FusedCritic | None
    ) -> NDArray[np.float32]:
        device, banked = self.head.weight.device, None
        if reads_standing:
            banked = to_device(found.outcomes["banked"].copy(), device)
        if fused := fused or self.fused(dtype):
            base = None if banked is None else self.standing(banked).numpy()
            return fused.values(found.tokens, found.groups, base)
        tokens, index = to_device(found.tokens, device), to_device(found.groups, device)
        read = self.read(tokens.to(dtype))
        return np.asarray(self(functional.embedding_bag(index, read, mode="sum"), banked).cpu())


class CriticHeader(FileHeader):
    format: str = "chinese-ten critic"
    format_version: int = 1
    width: int = pydantic.Field(ge=1, le=MAX_WIDTH)
    made: Made


def save_critic(path: StrPath, critic: Critic, made: Made) -> None:
    write_tensors(path, critic.state_dict(), CriticHeader(width=critic.width, made=made))


def released_critic(num_players: int) -> Critic:
    return load_critic(released_weights("critic", num_players))


def load_critic(path: StrPath) -> Critic:
    with torch.device("meta"):
        critic = Critic(read_header(path, CriticHeader).width)
    assign_weights(path, critic, read_tensors(path))
    return critic.eval()


@kernel
def _sum_up(
    games: Games,
    outcomes: NDArray[Any],
    to_come: NDArray[np.float32],
    probabilities: NDArray[np.float32],
    zero_sum: bool,
    step_values: NDArray[Any],
) -> None:
    for index in range(len(outcomes)):
        outcome = outcomes[index]
        game, values = games[outcome.row], step_values[outcome.row]
        estimate, centre = to_come[index, int(outcome.after_flip)], 0.0
        for place in range(game.players if zero_sum else 0):
            centre += estimate[place] / game.players
        for place in range(game.players):
            seat = seat_at(game, game.seat, place)
            value = outcome.banked[place] + (0 if outcome.final else estimate[place] - centre)
            if outcome.option < 0:
                values.flip_mean[seat] += outcome.chance * value
                values.flip_drawn[seat] += outcome.happened * value
            else:
                values.action_mean[seat] += probabilities[outcome.row, outcome.option] * value
                values.action_taken[seat] += outcome.happened * value
                if place == 0:
                    values.options[outcome.option] = value
