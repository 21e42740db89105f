"""The names under which a run stores its loss, its opponents and the files that it reads.

Checkpoints are shared, so a name holds no folder and no memory address. Runs are grouped by these
names, so two things that differ get different digests after a `#`.
"""

import functools
import hashlib
import inspect
import os
import types
from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor, nn

from ten_chinese_env.agents.protocol import Agent
from training.evaluation.entrants import weights_hash

_MAX_DEPTH = 6  # of objects within objects; this also ends any cycle


def file_name(name: str) -> str:
    """An agent's name as it is, or for an absolute path, the file's name and its digest."""
    if not os.path.isabs(name):
        return name
    if not os.path.isfile(name):  # a run may outlive the checkpoint that it started from
        return os.path.basename(name)
    with open(name, "rb") as file:
        return f"{os.path.basename(name)}#{hashlib.file_digest(file, 'sha256').hexdigest()[:8]}"


def code_name(value: Any) -> str:
    """`module:name` of a function, of the function inside a partial, or of an object's class."""
    while isinstance(value, functools.partial):
        value = value.func
    named = value if hasattr(value, "__qualname__") else type(value)
    return f"{named.__module__}:{named.__qualname__}"


def same_code(first: str | None, second: str | None) -> bool:
    """Compare two `code_name`s. A script is `__main__` when it is run, and not when imported."""
    if first is None or second is None:
        return first == second
    (module, _, name), (other_module, _, other_name) = first.partition(":"), second.partition(":")
    return name == other_name and (module == other_module or "__main__" in (module, other_module))


def settings_digest(function: Any) -> str:
    """`#` and a digest of what a callable's name does not say, or "" if there is nothing.

    That is a partial's arguments, an object's attributes, a function's defaults and the outside
    variables that it reads, and the code of a lambda or a nested function.
    """
    settings = _settings(function, _MAX_DEPTH)
    return _digest(settings) if settings else ""


def agent_name(agent: Any) -> str:
    """An agent object's class, and for one of ours, a digest of its settings and weights."""
    settings = _agent_settings(agent, _MAX_DEPTH)
    return code_name(agent) + (_digest(settings) if settings else "")


def _agent_settings(value: Any, depth: int) -> Any:
    """The settings of one of our agents are the attributes that its constructor has as parameters.

    A user's agent counts by its class alone, because any of its attributes may change as it plays.
    """
    if isinstance(value, nn.Module) and not isinstance(value, Agent):
        return weights_hash(value)
    if isinstance(value, list | tuple) and depth:
        members = [each for each in value if isinstance(each, Agent | str)]
        return [(type(each).__name__, _agent_settings(each, depth - 1)) for each in members]
    if depth and type(value).__module__.startswith(("training.", "ten_chinese_env.")):
        names = inspect.signature(type(value).__init__).parameters.keys() - {"seed", "threads"}
        kept = {name.lstrip("_"): each for name, each in getattr(value, "__dict__", {}).items()}
        return [
            (name, _agent_settings(kept[name], depth - 1)) for name in sorted(names & kept.keys())
        ]
    return np.asarray(value).tolist() if isinstance(value, np.ndarray | int | float | str) else None


def _digest(settings: Any) -> str:
    return f"#{hashlib.sha256(repr(settings).encode()).hexdigest()[:8]}"


def _settings(function: Any, depth: int) -> list[Any]:
    parts, inner = [], function
    while isinstance(inner, functools.partial):
        parts += [*inner.args, *sorted(inner.keywords.items())]
        inner = inner.func
    owner = inner.__self__ if inspect.ismethod(inner) else inner
    codes = []
    if inspect.isfunction(owner):
        codes = [owner.__code__]
        parts += [*(owner.__defaults__ or ()), *(owner.__kwdefaults__ or {}).items()]
        outside = inspect.getclosurevars(owner)
        parts += sorted(outside.nonlocals.items())
        # Global functions are part of the program, and global containers are usually logs.
        parts += [
            (name, value)
            for name, value in sorted(outside.globals.items())
            if not callable(value) and not isinstance(value, types.ModuleType | list | dict | set)
        ]
        parts += codes * ("<" in owner.__qualname__)
    elif not inspect.isroutine(owner) and not isinstance(owner, type):
        codes = [each.__code__ for each in vars(type(owner)).values() if inspect.isfunction(each)]
        torch_own = vars(nn.Module()).keys() - {"_buffers", "_modules"}
        slots = {name: getattr(owner, name, None) for name in getattr(owner, "__slots__", ())}
        attributes = slots | getattr(owner, "__dict__", {})
        parts += sorted(each for each in attributes.items() if each[0] not in torch_own)
    read = {name for code in codes for name in code.co_names}
    return [_describe(part, read, depth - 1) for part in parts]


def _describe(value: Any, read: set[str], depth: int) -> Any:
    """Plain data that is equal in every process. Of an object, only the attributes in `read` count.

    A network counts by its class, because it may be the one whose weights are being trained.
    """
    if isinstance(value, Tensor | np.ndarray | np.generic):
        return None if getattr(value, "requires_grad", False) else value.tolist()
    if value is None or isinstance(value, int | float | str | bytes | os.PathLike):
        return value
    if depth <= 0 or (isinstance(value, nn.Module) and any(True for _ in value.parameters())):
        return type(value).__qualname__
    describe = functools.partial(_describe, read=read, depth=depth - 1)
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_names, describe(value.co_consts)
    if isinstance(value, Mapping):
        return sorted(repr(describe(item)) for item in value.items())
    if isinstance(value, set | frozenset):
        return sorted(repr(describe(item)) for item in value)
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    name = code_name(value).partition(":")[2]
    if callable(value):
        return name, _settings(value, depth)
    attributes = getattr(value, "__dict__", {})
    return name, [(key, describe(attributes[key])) for key in sorted(read & attributes.keys())]
