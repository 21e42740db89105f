"""Comparing two listings of the public interface.

A line is a name (`a.b`), a callable (`a.b(x, y=1)`), or a command's argument or flag
(`chinese-ten eval agent`, `chinese-ten eval --seed=0`). What has no default is required.
"""

import ast
from typing import NamedTuple


class Parameter(NamedTuple):
    name: str | None  # None if a caller cannot pass it by name; "*" and "**" collect the rest
    position: int | None  # None if a caller cannot pass it by position
    default: str | None

    def __str__(self):
        return self.name or f"argument {self.position + 1}"


def compare(old_lines, new_lines):
    """What would break a program written for the old listing, and what was only added."""
    old, new = _parse(old_lines), _parse(new_lines)
    breaks = [f"{name} is gone" for name in old if name not in new]
    additions = [name for name in new if name not in old]
    for name in old:
        if name in new and old[name] is not None:
            if new[name] is None:
                breaks.append(f"{name} can no longer be called")
            else:
                for is_break, change in _changes(old[name], new[name]):
                    (breaks if is_break else additions).append(f"{name}: {change}")
    return breaks, additions


def _changes(old, new):
    added = list(new)
    for was in old:
        key = "name" if was.name else "position"
        now = next((each for each in new if getattr(each, key) == getattr(was, key)), None)
        if now is None:
            yield True, f"{was} is gone"
            continue
        added = [each for each in added if each != now]
        if was.position not in (None, now.position):
            yield True, f"{was} has moved"
        elif was.default not in (None, now.default):
            yield True, f"the default of {was} was {was.default}, and is {now.default or 'gone'}"
        elif was != now:
            yield False, f"{was} may be passed in more ways"
    for now in added:
        required = now.default is None
        yield required, f"{now} is new" + " and required" * required


def _parse(lines):
    """The parameters of each name, or None where it is not callable."""
    found = {}
    for line in lines:
        if line.startswith("chinese-ten "):
            program, command, text = line.split(" ", 2)
            name, _, default = text.partition("=")
            parameters = found.setdefault(f"{program} {command}", [])
            if name.startswith("-"):
                parameters.append(Parameter(name, None, default or None))
            else:
                position = sum(each.position is not None for each in parameters)
                parameters.append(Parameter(None, position, default or None))
        else:
            name, bracket, rest = line.partition("(")
            found[name] = list(_parameters(f"({rest}")) if bracket else None
    return found


def _parameters(signature):
    arguments = ast.parse(f"def function{signature}: pass").body[0].args
    names = [None for _ in arguments.posonlyargs] + [each.arg for each in arguments.args]
    defaults = [None] * (len(names) - len(arguments.defaults)) + arguments.defaults
    for position, (name, default) in enumerate(zip(names, defaults, strict=True)):
        yield Parameter(name, position, default and ast.unparse(default))
    if arguments.vararg:
        yield Parameter("*", len(names), "()")
    for each, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True):
        yield Parameter(each.arg, None, default and ast.unparse(default))
    if arguments.kwarg:
        yield Parameter("**", None, "{}")
