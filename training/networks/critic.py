"""The critic: a value network that sees all hands, and nothing of the stock's order.

The trainer uses it to judge every action and every flip, the corrected estimator to take the luck
of the flips out of a result, and the planner to value hands that it has guessed.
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
    GAME,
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
from training.networks.checkpoints import Made
from training.networks.features import MAX_OPTIONS, POINTS_UNIT
from training.networks.fused.groups import fused_groups, fused_values
from training.networks.fused.layers import Floats, fits
from training.networks.outcomes import GROUP_TOKEN_SIZE, Outcomes, list_outcomes
from training.networks.rank_net import MAX_WIDTH
from training.networks.tensor_files import (
    FileHeader,
    check_weights,
    read_header,
    read_tensors,
    write_tensors,
)
from training.released import released_weights

_OUTPUTS = 2 * MAX_PLAYERS  # for each place, before the turn's flip and after it
_CHUNK = 256  # games at a time, to stay in the CPU's cache

# What the critic makes of one decision and the flip after it. Values are by seat, and are the whole
# deal's payoff in the critic's units. Where no flip follows, its two values are zero.
VERDICT = np.dtype(
    [
        ("options", np.float32, (MAX_OPTIONS,)),  # the mover's value after each of its options
        ("action_mean", np.float32, (MAX_PLAYERS,)),  # over the options, by their probabilities
        ("action_taken", np.float32, (MAX_PLAYERS,)),
        ("flip_mean", np.float32, (MAX_PLAYERS,)),
        ("flip_drawn", np.float32, (MAX_PLAYERS,)),
    ],
    align=True,
)


class Judgement(NamedTuple):
    verdicts: NDArray[Any]  # [B] of VERDICT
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
        if fits(self.width, tokens.device, tokens.dtype):
            return fused_groups(self.group, tokens)
        with torch.autocast(tokens.device.type, torch.bfloat16, tokens.dtype != torch.float32):
            return self.group(tokens).float()

    def judge(
        self,
        games: Games,
        options: NDArray[np.int8],
        probabilities: NDArray[np.float32],
        actions: NDArray[np.int64],
        reward: int = MARGIN,
        dtype: torch.dtype = torch.float32,
    ) -> Judgement:
        """Value all that `list_outcomes` finds. `probabilities` are those of the options."""
        found = list_outcomes(games, options, actions, reward, np.empty(2, GAME))
        to_come = self._value(found, reward != MARGIN, dtype).reshape(-1, 2, MAX_PLAYERS)
        verdicts = np.zeros(len(games), VERDICT)
        _sum_up(games, found.outcomes, to_come, probabilities, reward != PAR, verdicts)
        return Judgement(verdicts, found)

    def flip_luck(self, games: Games, rows: Rows) -> NDArray[np.float64]:
        """For games about to flip: the top card's value less the possible ones' mean, [B, 4].

        It is in points of margin, by seat, and its expectation is zero whatever the weights are.
        """
        chosen = games[rows]
        if (chosen["phase"] != FLIP).any():
            raise ValueError("flip_luck needs games that are about to flip")
        verdicts = self._verdicts(chosen, np.full((len(rows), MAX_OPTIONS), NO_CARD, np.int8))
        return np.asarray((verdicts["flip_drawn"] - verdicts["flip_mean"]) * _unit(chosen))

    def option_values(self, games: Games, options: NDArray[np.int8]) -> NDArray[np.float64]:
        """The mover's final margin in points after each legal option of `list_options`, [B, 12]."""
        return np.asarray(self._verdicts(games, options)["options"] * _unit(games))

    @torch.no_grad()
    def _value(self, found: Outcomes, reads_standing: bool, dtype: torch.dtype) -> Floats:
        device, banked = self.head.weight.device, None
        if reads_standing:
            banked = torch.from_numpy(found.outcomes["banked"].copy()).to(device)
        if fits(self.width, device, dtype):
            base = None if banked is None else self.standing(banked).numpy()
            return fused_values(self.group, self.head, found.tokens, found.groups, base)
        tokens, index = torch.from_numpy(found.tokens), torch.from_numpy(found.groups)
        read = self.read(tokens.to(device, dtype))
        return np.asarray(
            self(functional.embedding_bag(index.to(device), read, mode="sum"), banked).cpu()
        )

    def _verdicts(self, games: Games, options: NDArray[np.int8]) -> NDArray[Any]:
        verdicts = np.empty(len(games), VERDICT)
        unweighted, undecided = np.zeros(options.shape, np.float32), np.full(len(games), NO_CARD)
        for start in range(0, len(games), _CHUNK):
            part = slice(start, start + _CHUNK)
            judged = self.judge(games[part], options[part], unweighted[part], undecided[part])
            verdicts[part] = judged.verdicts
        return verdicts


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
    tensors = read_tensors(path)
    check_weights(path, critic, tensors)
    critic.load_state_dict({name: each.float() for name, each in tensors.items()}, assign=True)
    return critic.eval()


def _unit(games: Games) -> NDArray[np.float64]:
    return np.asarray(games["total"][:, None] / POINTS_UNIT)


@kernel
def _sum_up(
    games: Games,
    outcomes: NDArray[Any],
    to_come: NDArray[np.float32],
    probabilities: NDArray[np.float32],
    zero_sum: bool,
    verdicts: NDArray[Any],
) -> None:
    for index in range(len(outcomes)):
        outcome = outcomes[index]
        game, verdict = games[outcome.row], verdicts[outcome.row]
        guess, centre = to_come[index, int(outcome.after_flip)], 0.0
        for place in range(game.players if zero_sum else 0):
            centre += guess[place] / game.players
        for place in range(game.players):
            seat = seat_at(game, game.seat, place)
            value = outcome.banked[place] + (0 if outcome.final else guess[place] - centre)
            if outcome.option < 0:
                verdict.flip_mean[seat] += outcome.chance * value
                verdict.flip_drawn[seat] += outcome.happened * value
            else:
                verdict.action_mean[seat] += probabilities[outcome.row, outcome.option] * value
                verdict.action_taken[seat] += outcome.happened * value
                if place == 0:
                    verdict.options[outcome.option] = value
