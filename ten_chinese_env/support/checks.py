"""Checks of single arguments and of optional dependencies, with the same wording everywhere."""

import difflib
import importlib
from collections.abc import Collection
from types import ModuleType
from typing import TypeVar

import numpy as np

Choice = TypeVar("Choice")


def whole_number(name: str, value: object, low: int, high: int | None = None) -> int:
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        number = int(value)
        if low <= number and (high is None or number <= high):
            return number
    bounds = f"of at least {low}" if high is None else f"from {low} to {high}"
    raise ValueError(f"{name} must be a whole number {bounds}, not {value!r:.40}")


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be true or false, not {value!r:.40}")
    return bool(value)


def one_of(name: str, value: Choice, choices: Collection[Choice]) -> Choice:
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, not {value!r:.40}")
    return value


def unknown(kind: str, name: object, known: Collection[str]) -> ValueError:
    """The error for a name that does not exist, with the nearest one that does."""
    nearest = difflib.get_close_matches(str(name)[:100], known, n=1, cutoff=0.5)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"known: {', '.join(known)}"
    return ValueError(f"unknown {kind} {name!r:.60}; {hint}")


def require(module: str, extra: str) -> ModuleType:
    """Import a module that comes with an extra, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs the {extra!r} extra ({error}); "
            f'in a clone of the project, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error
