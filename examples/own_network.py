"""Train a small network of your own with our trainer, and evaluate it.

    python examples/own_network.py --out runs/own

Its checkpoints hold weights and no code, so other commands need the class's name:

    cd examples
    chinese-ten eval ../runs/own --network own_network:CardNet
    chinese-ten tournament ../runs/own greedy --network own_network:CardNet
"""

import argparse

import torch
from torch import nn

import ten_chinese_env
import training

PARTNERS = [8, 7, 6, 5, 4, 3, 2, 1, 0, 9, 10, 11, 12]  # the rank that each rank captures


class CardNet(nn.Module):
    """One small MLP scores each card, from its own rank and the rank that it captures."""

    def __init__(self) -> None:
        super().__init__()
        self.rank = nn.Sequential(nn.Linear(49, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU())
        self.logit = nn.Linear(32, 2)

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        """Observations [B, D] to logits [B, 52]. The trainer and the agent apply the mask."""
        seen = ten_chinese_env.views(observations)
        points = seen["values"].unflatten(1, (13, 4)) / 10
        sets = torch.cat(
            [seen[name].unflatten(1, (13, 4)) for name in ("hand", "layout", "unseen")], 2
        )
        ranks = torch.cat([sets, sets * points.repeat(1, 1, 3)], 2)
        turn = (seen["turn"] / 24)[:, None, None].expand(-1, 13, 1)
        out = self.logit(self.rank(torch.cat([ranks, ranks[:, PARTNERS], turn], 2)))
        return (out[..., :1] + out[..., 1:] * points).flatten(1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--deals", type=int, default=20_000)
    parser.add_argument("--out", default=None)
    arguments = parser.parse_args()

    config = training.TrainConfig(deals=arguments.deals, out=arguments.out)
    checkpoint = training.train(config, network=CardNet)
    agent = training.load_agent(checkpoint, network=CardNet)
    result = training.evaluate(agent, "greedy", deals=arguments.deals // 10)
    print(f"{checkpoint}: {result.margin:+.2f} ± {result.margin_ci95:.2f} points over greedy")
