"""From a checkpoint to an agent, and from a module that a user trained to a checkpoint."""

import math
from collections.abc import Sequence, Set
from numbers import Real
from pathlib import Path
from typing import Any

from torch import nn

from ten_chinese_env.rules import Rules, RulesLike
from ten_chinese_env.support import checks
from ten_chinese_env.support.files import StrPath
from training.agents.network_agent import NetworkAgent
from training.networks.calling import try_network
from training.networks.checkpoints import (
    Made,
    load_network,
    read_metadata,
    versions,
    write_checkpoint,
)
from training.validation import MAX_GROUP_NAME


def agent_from_checkpoint(
    path: Path, name: str, seed: int | None = None, sample: bool | None = None, network: Any = None
) -> NetworkAgent:
    """An agent that plays as the checkpoint was trained to. Its warnings call it `name`."""
    metadata = read_metadata(path)
    config, sample = metadata.made.config, metadata.sample if sample is None else sample
    module = load_network(path, network)
    agent = NetworkAgent(module, sample=sample, seed=seed, capture=config.get("capture"))
    agent._warn_unless([Rules.load(rules) for rules in metadata.rules], name)
    agent._values_are_points = config.get("reward", "margin") == "margin"
    if network is None:  # or the caller may hold the module
        agent._keep_kernels()
    return agent


def save_checkpoint(
    module: nn.Module,
    path: StrPath,
    *,
    group: str | None = None,
    seed: int | None = None,
    deals: int = 0,
    decisions: int | None = None,
    seconds: float | None = None,
    rules: RulesLike | Sequence[RulesLike] = None,
    capture: str | None = None,
    sample: bool = False,
) -> Path:
    """Write a module's weights as a file that `load_agent`, `tournament` and the rest accept.

    It replaces a file at `path` only if `save_checkpoint` wrote that one too.

    Args:
        module: maps observations [B, D] to logits or action values [B, 52], as for `NetworkAgent`.
        group: the method's name. Checkpoints that share a group and a seed are one learning curve.
        seed: that the run was trained with. Without one, it must be its group's only checkpoint.
        deals: how many it had trained on.
        decisions: how many the engine had simulated for it, which is the budget of `benchmark`.
        seconds: how long that took.
        rules: the rule set that it was trained under, or a list. It warns under any other.
        capture: the option that it was trained under, as for `NetworkAgent`.
        sample: it is meant to draw from its policy, and will unless told `sample=False`.
    """
    if not isinstance(module, nn.Module):
        raise ValueError(f"save_checkpoint takes a torch.nn.Module first, not {module!r:.40}")
    if group is not None and not (isinstance(group, str) and 0 < len(group) <= MAX_GROUP_NAME):
        raise ValueError(f"group must be 1 to {MAX_GROUP_NAME} characters, not {group!r:.80}")
    if sample not in (True, False):
        raise ValueError(f"sample must be True or False, not {sample!r:.40}")
    if seconds is not None and not (isinstance(seconds, Real) and 0 <= float(seconds) < math.inf):
        raise ValueError(f"seconds must be a finite number of at least 0, not {seconds!r:.40}")
    config = {
        "seed": None if seed is None else checks.whole_number("seed", seed, 0),
        "group": group,
        "capture": checks.one_of("capture", capture, (None, "choose", "best")),
    }
    made = Made(
        config={name: value for name, value in config.items() if value is not None},
        deals=checks.whole_number("deals", deals, 0),
        decisions=None if decisions is None else checks.whole_number("decisions", decisions, 0),
        seconds=0 if seconds is None else float(seconds),
        cpu_seconds=0,
        versions=versions(),
    )
    given: Any = rules if isinstance(rules, list | tuple) else [rules]
    rule_sets = [Rules.load(each) for each in given]
    if not rule_sets:
        raise ValueError("rules cannot be empty")
    if not _may_replace(Path(path), config.keys()):
        raise FileExistsError(
            f"{path} exists, and save_checkpoint did not write it; choose another path"
        )
    try_network(module, rule_sets[0])
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    write_checkpoint(path, module, rule_sets, made, bool(sample))
    return Path(path)


def _may_replace(path: Path, own_settings: Set[str]) -> bool:
    """Whether nothing would be lost. A run's checkpoint has more settings than `own_settings`."""
    if not path.is_file() or path.stat().st_size == 0:
        return True
    try:
        return read_metadata(path).made.config.keys() <= own_settings
    except ValueError:
        return False
