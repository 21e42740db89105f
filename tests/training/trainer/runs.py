"""Tiny runs."""

import json

import safetensors.torch
import torch

import training

TINY = {"num_envs": 32, "rollout_steps": 8, "minibatches": 2, "width": 16, "critic_width": 16}


def tiny(out, **settings):
    return training.TrainConfig(**TINY | {"deals": 100, "snapshots": 2, "out": out} | settings)


def flags(**settings):
    pairs = [(f"--{key.replace('_', '-')}", str(value)) for key, value in (TINY | settings).items()]
    return [word for pair in pairs for word in pair]


def same_weights(first, second):
    first, second = map(safetensors.torch.load_file, (first, second))
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)


def log_of(folder):
    return [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.*") if path.name != ".lock"}


class Fuse:
    """An opponent that plays its lowest card, and calls `blow` at one of its calls."""

    def __init__(self, blow=None, after=0):
        self.blow, self.left = blow, after

    def act(self, observations, action_masks):
        self.left -= 1
        if self.left == 0:
            self.blow()
        return action_masks.argmax(axis=1)
