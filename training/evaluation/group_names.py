"""Short names for groups of runs that their owner did not name."""

import json
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from ten_chinese_env.rules import Rules

_MAX_LENGTH = 40

Method = dict[str, Any]  # a run's settings but for its seed, or just {"group": its name}


def group_names(methods: Sequence[Method]) -> list[str]:
    """A group's own name, or else as few of its settings as tell it from the other unnamed ones."""
    unnamed = [method for method in methods if "group" not in method]

    def told_apart(keys: list[str]) -> int:
        return len(
            {json.dumps([each.get(key) for key in keys], sort_keys=True) for each in unnamed}
        )

    keys: list[str] = []
    candidates = sorted({key for method in unnamed for key in method})
    while told_apart(keys) < told_apart(candidates):
        keys.append(max(candidates, key=lambda key: told_apart([*keys, key])))

    names = []
    for method in methods:
        name = ", ".join(f"{key}={_short(key, method.get(key))}" for key in sorted(keys))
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
        return "/".join(PurePath(str(value)).parts[-2:]).removesuffix(".safetensors")
    return str(value)
