"""What each part of the training recipe is worth: short runs with one part changed.

Each run meets `pretrained` on the same deals. The intervals are over the training seeds. The
trainer has no switches for its parts, so this script patches them out.
"""

import argparse
import contextlib
import copy
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from scipy.special import log_softmax

import training
from training.evaluation.statistics import estimate
from training.networks.fused import fuse_rank_net
from training.trainer.ppo import learner, optimizer, rollout


def adam():
    return mock.patch.object(optimizer, "_MIN_SIDE", 10**9)


def only_the_action_taken():
    def assemble(*arguments):
        played = rollout.assemble(*arguments)
        decisions = played.decisions
        taken = decisions["advantages"][np.arange(len(decisions)), decisions["pick"]]
        decisions["td_error"] += taken
        decisions["advantages"] = 0
        return played

    return mock.patch.object(learner, "assemble", assemble)


def only_the_flip_drawn():
    compute_returns = rollout.compute_returns

    def with_luck(values, *arguments):
        values["flip_mean"] = values["flip_drawn"]
        return compute_returns(values, *arguments)

    return mock.patch.object(rollout, "compute_returns", with_luck)


def no_merging():
    def each_its_own(observations, masks):
        return np.where(masks, np.arange(52), -1).astype(np.int8)

    return mock.patch.object(rollout, "representatives", each_its_own)


@contextlib.contextmanager
def magnet(strength=0.05, pace=0.08):
    """A KL pull toward a slow average of the policy, as in magnetic mirror descent."""
    play, slow = learner.Learner._play, []

    def following(self, generator):
        slow[:] = slow or [copy.deepcopy(self.network)]
        for old, new in zip(slow[0].parameters(), self.network.parameters(), strict=True):
            old.data.lerp_(new.data, pace)
        return play(self, generator)

    def assemble(steps, *arguments):
        played = rollout.assemble(steps, *arguments)
        decisions = played.decisions
        network, options = fuse_rank_net(slow[0]), decisions["options"].astype(np.int64)
        logits = np.concatenate([network.forward(*step.inputs)[0][0] for step in steps])
        logits = np.where(options < 0, -1e4, np.take_along_axis(logits, options, 1))
        chances = decisions["probabilities"]
        bonus = strength * (log_softmax(logits, 1).clip(-30) - np.log(chances.clip(1e-12)))
        decisions["advantages"] += bonus - (chances * bonus).sum(1, keepdims=True)
        return played

    with (
        mock.patch.object(learner.Learner, "_play", following),
        mock.patch.object(learner, "assemble", assemble),
    ):
        yield


def averaged(run):
    """The mean of the weights over the last third of a run."""
    modules = [
        training.load_agent(path).module for path in sorted(Path(run).glob("snapshots/*"))[-4:]
    ]
    for weights in zip(*(module.parameters() for module in modules), strict=True):
        weights[0].data = torch.stack(weights).mean(0).detach()
    return training.NetworkAgent(modules[0])


RECIPE, AVERAGED = "The recipe", "With the last third's weights averaged"
VARIANTS = {  # a patch, and settings
    RECIPE: (contextlib.nullcontext, {}),
    "Adam in place of Muon": (adam, {"learning_rate": 0.01}),
    "Only the action taken, not every option": (only_the_action_taken, {}),
    "Only the flip drawn, not the mean over flips": (only_the_flip_drawn, {}),
    "Cards that play alike kept apart": (no_merging, {}),
    "The critic fitted to every position": (contextlib.nullcontext, {"critic_share": 1}),
    "With a KL pull toward a slow average": (magnet, {}),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--deals", type=int, default=30_000)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    margins = {name: [] for name in (*VARIANTS, AVERAGED)}
    for name, (patch, settings) in VARIANTS.items():
        for seed in range(arguments.seeds):
            with tempfile.TemporaryDirectory() as run:
                with patch():
                    config = {"deals": arguments.deals, "seed": seed, "threads": 1, "out": run}
                    training.train(training.TrainConfig(**config, **settings))
                agents = {name: run} | ({AVERAGED: averaged(run)} if name == RECIPE else {})
                for label, agent in agents.items():
                    result = training.evaluate(agent, "pretrained", deals=4000, seed=100 + seed)
                    margins[label].append(result.margin)
    print("| Trainer | Against `pretrained` | Change |\n|---|--:|--:|")
    for name, found in margins.items():
        level, change = estimate(np.array(found)), estimate(np.subtract(found, margins[RECIPE]))
        cells = [f"{each.mean:+.2f} ± {each.ci95:.2f}" for each in (level, change)]
        print(f"| {name} | {cells[0]} | {cells[1] * (name != RECIPE)} |".replace("| -", "| −"))


if __name__ == "__main__":
    main()
