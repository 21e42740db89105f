"""How much of what the exact audit wins from `pretrained` could be played without the history.

The audit's solver plans each ending three times, with three beliefs about the opponent's hand.
Every plan is scored against the hands that the opponent really has, with their true chances. What
only the history's plan wins is out of reach for an agent that sees the observation alone.
"""

import argparse

import numpy as np
import torch
from torch import nn

import training
from ten_chinese_env.agents.player import Player
from ten_chinese_env.core import fields
from ten_chinese_env.core.arrays import all_rows, observe_rows
from ten_chinese_env.support.seeds import Stream, stream_key
from ten_chinese_env.table import Table
from training.audits.exact import ending_positions, following
from training.evaluation.display import points
from training.evaluation.statistics import estimate
from training.networks.features import TOKEN_SIZE, encode
from training.planning.beliefs import MAX_TURNS, possible_worlds, weigh
from training.planning.ending import best_response, expected_margins
from training.planning.policies import policy_of

SEED, BATCH = 1230, 256  # the seed is used for nothing else
BELIEFS = ("All hands alike", "What a network reads in the observation", "The whole history")


class HandReader(nn.Module):
    """Scores a hand by what it holds of each rank: how many cards, and whether they have points."""

    def __init__(self, width=64, blocks=3):
        super().__init__()
        self.embed, self.head = nn.Linear(TOKEN_SIZE, width), nn.Linear(width, 15)
        self.own = nn.ModuleList(nn.Linear(width, width) for _ in range(blocks))
        self.shared = nn.ModuleList(nn.Linear(width, width) for _ in range(blocks))

    def forward(self, games):
        """The log-chance of each possible world, [B, worlds], for positions of one seat."""
        seen = observe_rows(games, all_rows(games))[0]
        hidden = self.embed(torch.from_numpy(encode(seen)[0])).relu()
        for own, shared in zip(self.own, self.shared, strict=True):
            hidden = hidden + (own(hidden) + shared(hidden.mean(0))).relu()
        cards = hands_of(possible_worlds(games).worlds).reshape(len(games), -1, 1)
        cards = cards.view(np.uint8).reshape(len(games), -1, 8)
        held = np.unpackbits(cards, axis=2, count=52, bitorder="little").view(bool)
        rich = held & (seen[:, None, fields.VALUES : fields.VALUES + 52] > 0)
        held, rich = (
            sum(each[..., suit::4].view(np.uint8) for suit in range(4)) for each in (held, rich)
        )
        kinds = torch.from_numpy(3 * held + rich).long().permute(2, 0, 1)
        return self.head(hidden).gather(2, kinds).sum(0).log_softmax(1)


def hands_of(games):
    """The opponent's, as sets of cards."""
    return games["hands"][all_rows(games), 1 - games["seat"]]


def endings(player, part, first, size, seat):
    key, numbers = stream_key(SEED, Stream.AUDIT, part, seat), np.arange(first, first + size)
    return ending_positions(player, Table(2), key, numbers, np.full(size, seat), MAX_TURNS)


def train_reader(player, deals):
    """Each ending of the agent's self-play is seen once."""
    torch.manual_seed(SEED)
    reader, steps = HandReader(), deals // BATCH
    optimizer = torch.optim.AdamW(reader.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 6e-3, total_steps=steps, pct_start=0.05
    )
    for step in range(steps):
        games = endings(player, 0, step * BATCH, BATCH, step % 2)
        real = (
            hands_of(possible_worlds(games).worlds).reshape(BATCH, -1) == hands_of(games)[:, None]
        )
        optimizer.zero_grad()
        (-reader(games)[torch.from_numpy(real)].mean()).backward()
        optimizer.step()
        schedule.step()
    return reader.requires_grad_(False)


def measure(position, policy, reader):
    """For each belief, the gain of its plan, and the bits that it lacks to name the hand."""
    alike = possible_worlds(position)
    read = alike._replace(weights=reader(position)[0].double().exp().numpy())
    true = weigh(alike, policy)[0]
    own, found = expected_margins(true, policy)[0], []
    for beliefs in (alike, read, true):
        gain = expected_margins(true, following(best_response(beliefs, policy), policy))[0] - own
        chances = beliefs.weights[np.isin(hands_of(beliefs.worlds), hands_of(true.worlds))]
        found.append((gain, -true.weights @ np.log2(chances)))
    return found


def over_seats(by_seat):
    first, second = map(estimate, by_seat)
    return (first.mean + second.mean) / 2, np.hypot(first.ci95, second.ci95) / 2


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--deals", type=int, default=1_000_000, help="that the reader learns from")
    parser.add_argument("--endgames", type=int, default=3000)
    options = parser.parse_args()
    player = Player("pretrained", training.load_agent("pretrained"))
    reader, policy = train_reader(player, options.deals), policy_of(player)
    by_seat = [  # seat 0's endings take much longer
        np.array(
            [measure(each, policy, reader) for each in endings(player, 1, 0, size, seat)[:, None]]
        )
        for seat, size in enumerate((options.endgames // 4, options.endgames * 3 // 4))
    ]
    print(
        "| The plan's beliefs | Bits missing to name the hand | It wins | Short of the audit by |"
    )
    print("|---|--:|--:|--:|")
    for row, name in enumerate(BELIEFS):
        bits = over_seats([each[:, row, 1] for each in by_seat])
        gain = over_seats([each[:, row, 0] for each in by_seat])
        short = over_seats([each[:, -1, 0] - each[:, row, 0] for each in by_seat])
        cells = [points(*bits).lstrip("+"), points(*gain)]
        cells.append(points(*short).lstrip("+") if name != BELIEFS[-1] else "")
        print(f"| {name} | {' | '.join(cells)} |".replace("| -", "| −"))


if __name__ == "__main__":
    main()
