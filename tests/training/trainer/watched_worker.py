"""A worker for torchrun: trains or resumes, then stores what it holds. It may be made to die."""

import os
import signal
import sys
from pathlib import Path

import safetensors.torch
import torch

import training
from tests.training.trainer.runs import Fuse, tiny

mode, run = sys.argv[1], Path(sys.argv[2])
rank = int(os.environ["RANK"])


class Witness(Fuse):
    first = None

    def act(self, observations, action_masks):
        if len(observations) > 10:  # in training, not in the leader's first evaluation
            self.first = torch.tensor(observations) if self.first is None else self.first
        return super().act(observations, action_masks)


doomed = mode == "die" and rank == 1
witness = Witness(lambda: os.kill(os.getpid(), signal.SIGKILL), 60 if doomed else 0)
torch.manual_seed(rank)  # the leader's weights must replace these
network = training.RankNet(16)
if mode == "resume":
    training.resume(run, network=network, opponent=witness)
else:
    training.train(
        tiny(run, deals=400, num_envs=64, save_every=0), network=network, opponent=witness
    )
safetensors.torch.save_file(network.state_dict(), f"{run}.weights{rank}")
safetensors.torch.save_file({"first": witness.first}, f"{run}.seen{rank}")
