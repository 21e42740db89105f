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

import training
from training.evaluation.statistics import estimate
from training.trainer import learner, optimizer, rollout


def only_the_action_taken():
    def assemble(*arguments):
        decisions, positions = rollout.assemble(*arguments)
        surprise = decisions.surprise + decisions.advantages.gather(1, decisions.picks)
        nothing = torch.zeros_like(decisions.advantages)
        return decisions._replace(advantages=nothing, surprise=surprise), positions

    return mock.patch.object(learner, "assemble", assemble)


def only_the_flip_drawn():
    compute_returns = rollout.compute_returns

    def with_luck(verdicts, *arguments):
        verdicts["flip_mean"] = verdicts["flip_drawn"]
        return compute_returns(verdicts, *arguments)

    return mock.patch.object(rollout, "compute_returns", with_luck)


def no_merging():
    def each_its_own(observations, masks):
        return np.where(masks, np.arange(52), -1).astype(np.int8)

    return mock.patch.object(rollout, "representatives", each_its_own)


def magnet(strength=0.05, pace=0.02):
    """A KL pull toward a slow average of the policy, as in magnetic mirror descent."""
    policy_loss, slow = learner.policy_loss, []

    def pulled(policy, batch, *arguments):
        if not slow:
            slow.append(copy.copy(policy))
            slow[0].module = copy.deepcopy(policy.module)
        with torch.no_grad():
            for old, new in zip(
                slow[0].module.parameters(), policy.module.parameters(), strict=True
            ):
                old.lerp_(new, pace)
            logits = (
                slow[0].heads(batch.tokens, batch.grades)[0].gather(1, batch.options.clamp(min=0))
            )
            anchor = logits.masked_fill(batch.options < 0, -1e4).log_softmax(1).clamp(min=-30)
            bonus = strength * (anchor - batch.probabilities.clamp(min=1e-12).log())
            bonus -= (batch.probabilities * bonus).sum(1, keepdim=True)
        return policy_loss(policy, batch._replace(advantages=batch.advantages + bonus), *arguments)

    return mock.patch.object(learner, "policy_loss", pulled)


def averaged(run):
    """The mean of the weights over the last third of a run."""
    modules = [
        training.load_agent(path).module for path in sorted(Path(run).glob("snapshots/*"))[-4:]
    ]
    for weights in zip(*(module.parameters() for module in modules), strict=True):
        weights[0].data = torch.stack(weights).mean(0).detach()
    return training.NetworkAgent(modules[0])


RECIPE, AVERAGED = "The recipe", "With the last third's weights averaged"
VARIANTS = {
    RECIPE: contextlib.nullcontext,
    "Adam in place of Muon": lambda: mock.patch.object(optimizer, "_MIN_SIDE", 10**9),
    "Only the action taken, not every option": only_the_action_taken,
    "Only the flip drawn, not the mean over flips": only_the_flip_drawn,
    "Cards that play alike kept apart": no_merging,
    "With a KL pull toward a slow average": magnet,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--deals", type=int, default=15_000)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    margins = {name: [] for name in (*VARIANTS, AVERAGED)}
    for name, patch in VARIANTS.items():
        for seed in range(arguments.seeds):
            with tempfile.TemporaryDirectory() as run:
                with patch():
                    training.train(
                        training.TrainConfig(deals=arguments.deals, seed=seed, threads=1, out=run)
                    )
                agents = {name: run} | ({AVERAGED: averaged(run)} if name == RECIPE else {})
                for label, agent in agents.items():
                    result = training.evaluate(agent, "pretrained", deals=2500, seed=100 + seed)
                    margins[label].append(result.margin)
    print("| Trainer | Against `pretrained` | Change |\n|---|--:|--:|")
    for name, found in margins.items():
        level, change = estimate(np.array(found)), estimate(np.subtract(found, margins[RECIPE]))
        cells = [f"{each.mean:+.2f} ± {each.ci95:.2f}" for each in (level, change)]
        print(f"| {name} | {cells[0]} | {cells[1] * (name != RECIPE)} |".replace("| -", "| −"))


if __name__ == "__main__":
    main()
