"""Which checkpoints are one run, which runs are the seeds of one method, and what to call it."""

import dataclasses
import itertools
import json
from collections.abc import Sequence
from typing import Any

from ten_chinese_env.rules import Rules
from training.evaluation.display import without_folders
from training.evaluation.entrants import Entrant, Method, weights_hash
from training.validation import BUDGETS

_MAX_LENGTH = 40  # of a name that is made from settings


def join_runs(entrants: Sequence[Entrant]) -> tuple[list[Entrant], list[str]]:
    """Join checkpoints into runs, and leave `method` only on those that stand for a group's seed.

    A group is the checkpoints with one `group` name, or else finished ones with equal settings and
    several seeds. Those of one seed must be one run. Its last checkpoint stands for it, unless it
    stopped short of its budget. Returns the entrants, and notes on their groups.
    """
    groups: dict[str, list[Entrant]] = {}
    for entrant in sorted(entrants, key=lambda e: (e.deals or 0, e.seconds or 0, e.name)):
        if entrant.method is not None and (entrant.group or entrant.finished):
            key = json.dumps(entrant.group or entrant.method, sort_keys=True)
            groups.setdefault(key, []).append(entrant)

    end_of: dict[str | None, str] = {}
    methods: dict[str, Method | None] = {}
    notes = []
    for members in groups.values():
        group, ends = members[0].group, {str(each.training_seed): each for each in members}
        if not group and len(ends) == 1:
            continue
        for first, second in itertools.combinations(members, 2):
            _refuse_shared_seed(first, second)
        end_of |= {each.name: ends[str(each.training_seed)].name for each in members}
        rated = [end for end in ends.values() if end.finished is not False]
        methods |= {end.name: {"group": group} if group else end.method for end in rated}
        notes += [
            f"{end.name} stopped short of its budget, so it is no part of the rating of {group}."
            for end in ends.values()
            if end.finished is False
        ]
        if unlike := _unlike(rated):
            notes.append(f"The seeds of {group} differ in {', '.join(unlike)}.")
    joined = [
        dataclasses.replace(each, run=end_of.get(each.run, each.run), method=methods.get(each.name))
        for each in entrants
    ]
    return joined, notes


def _refuse_shared_seed(first: Entrant, second: Entrant) -> None:
    """Raise if two checkpoints of a group are neither of two seeds nor of one run."""
    seeds = first.training_seed, second.training_seed
    if None not in seeds and seeds[0] != seeds[1]:
        return
    if weights_hash(first.agent.module) == weights_hash(second.agent.module):
        return
    both = f"{first.name} and {second.name}"
    if None in seeds:
        raise ValueError(
            f"{both} are in the group {first.group!r}, and without a seed they could be one run "
            "or two. Give save_checkpoint each run's seed="
        )
    if reason := _why_two_runs(first, second):
        shared = f"the group {first.group!r}" if first.group else "their settings"
        raise ValueError(
            f"{both} share {shared} and the seed {seeds[0]}, but are two runs: {reason}. Enter "
            "only one of them, or give each run its own seed and each method its own group"
        )


def _why_two_runs(first: Entrant, second: Entrant) -> str | None:
    """Say why two checkpoints with different weights cannot lie on one learning curve."""
    # `save_checkpoint` stores no settings, and writes wherever it is told to.
    by_trainer = first.finished is not None and second.finished is not None
    if by_trainer and first.folder and first.folder == second.folder:
        return None
    if by_trainer and (unlike := [key for key in _unlike([first, second]) if key not in BUDGETS]):
        return f"they differ in {', '.join(unlike)}"
    if by_trainer and first.folder and second.folder:
        return "they lie in two runs' folders"
    same_moment = first.deals == second.deals and (first.deals or first.seconds == second.seconds)
    return (
        "their weights differ after the same training" if same_moment or not first.group else None
    )


def _unlike(runs: Sequence[Entrant]) -> list[str]:
    """List the settings in which some of the trainer's runs differ."""
    return _differing([run.method or {} for run in runs if run.finished is not None])


def _differing(methods: Sequence[Method]) -> list[str]:
    keys = sorted({key for method in methods for key in method})
    return [key for key in keys if any(each.get(key) != methods[0].get(key) for each in methods)]


def group_names(methods: Sequence[Method]) -> list[str]:
    """Name each group as its owner did, or else by the settings that set it apart."""
    keys, names = _differing([method for method in methods if "group" not in method]), []
    for method in methods:
        name = ", ".join(f"{key}={_short(key, method.get(key))}" for key in keys)
        name = name or (_short("network", method.get("network")) if methods[1:] else "all seeds")
        name = name if len(name) <= _MAX_LENGTH else f"{name[: _MAX_LENGTH - 5]}…"
        names.append(str(method.get("group", name)))
    return [
        f"{name} #{index + 1}" if names.count(name) > 1 and "group" not in method else name
        for index, (name, method) in enumerate(zip(names, methods, strict=True))
    ]


def _short(key: str, value: Any) -> str:
    if isinstance(value, list):
        return "+".join(_short(key, each) for each in value) or "none"
    if value is None:
        return "ppo_loss" if key == "loss" else "none"
    if key == "rules":
        return str(Rules.load(value))
    if key in ("network", "loss"):
        return str(value).rpartition(":")[2].rpartition(".")[2]
    if key in ("init", "opponents"):
        # Older checkpoints hold an absolute path.
        return without_folders(str(value)).replace(".safetensors", "")
    return str(value)
