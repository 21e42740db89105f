"""The names of players and rules on the page: short enough for the table, and all different."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from ten_chinese_env.rules import Rules

HUMAN = "human"  # the person's name in records
MAX_LENGTH = 18

_GENERIC_PARTS = ("", ".", "final", "latest")


def rules_name(rules: Rules) -> str:
    """What the page calls a rule set: its preset's name, if it has one."""
    return "custom" if str(rules) == repr(rules) else str(rules)


def numbered(names: Sequence[str]) -> list[str]:
    """Add a number to each name that occurs more than once."""
    counts, seen = Counter(names), Counter[str]()
    taken, distinct = set(names), []
    for name in names:
        label = name
        while counts[name] > 1 and label in taken:
            seen[name] += 1
            label = f"{name} {seen[name]}"
        taken.add(label)
        distinct.append(label)
    return distinct


def short_names(names: Iterable[str]) -> dict[str, str]:
    """A label for each name. A long path keeps its end, and what differs from similar ones."""
    alike = defaultdict(list)
    for name in sorted(set(names)):
        alike[_fit(_path(name).rpartition("/")[2])].append(name)
    labels = {}
    for group in alike.values():
        paths = [_path(name) for name in group]
        if len(set(paths)) < len(paths):  # such as one run's final and latest checkpoints
            paths = [_path(name, keep_file=True) for name in group]
        for name, label in zip(group, _told_apart(paths), strict=True):
            labels[name] = name if len(name) <= MAX_LENGTH else label
    return dict(zip(labels, numbered(list(labels.values())), strict=True))


def labels_of(names: Sequence[str], short: dict[str, str] | None = None) -> list[str]:
    """What the seats of one game are called, given the `short_names` of a larger set, if any."""
    short = short or short_names(names)
    return numbered([short[name] for name in names])


def without_folders(names: Sequence[str]) -> list[str]:
    """Names for a record, which people share: an absolute path keeps only its run or file."""
    return numbered([_path(n).rpartition("/")[2] if os.path.isabs(n) else n for n in names])


def _path(name: str, keep_file: bool = False) -> str:
    """A path without the file name that every run has. A seat's number stays at the end."""
    number = name[-2:] if re.fullmatch(r" \d", name[-2:]) else ""
    parts = re.split(r"[/\\]", name.removesuffix(number).removesuffix(".safetensors"))
    while len(parts) > 1 and parts[-1] in _GENERIC_PARTS and not keep_file:
        parts.pop()
    return "/".join(parts) + number


def _told_apart(paths: list[str]) -> list[str]:
    """Labels that start at the first folder that differs, or else at the first word that does."""
    shared = os.path.commonprefix(paths)  # noqa: RUF071, as part of a folder's name counts too
    word = re.match(r"[^\W_]*", shared[::-1])
    for start in (shared.rfind("/") + 1, len(shared) - len(word[0] if word else "")):
        labels = [_fit(path[start:] or path) for path in paths]
        if len(set(labels)) == len(labels):
            break
    return labels


def _fit(text: str) -> str:
    half = MAX_LENGTH // 2
    return text if len(text) <= MAX_LENGTH else f"{text[:half]}…{text[1 - half :]}"
