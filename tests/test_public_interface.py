"""What users may rely on. A break fails, and additions are listed as a warning.

To add them to the stored listing: python -m tests.test_public_interface
"""

import dataclasses
import importlib
import inspect
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
import typer

from tests.interface_changes import compare
from training.cli import COMMANDS, build_app

LISTING = Path(__file__).parent / "data" / "public_interface.txt"
PACKAGES = ("ten_chinese_env", "training")
MODULES = ["ten_chinese_env", "ten_chinese_env.chinese_ten_v0", "training"]
WITH_EXTRAS = {"ten_chinese_env.sb3": "stable_baselines3", "ten_chinese_env.openspiel": "pyspiel"}
# Shared between the project's own modules, and in no page of the manual.
INTERNAL = {
    *("Record.table", "Record.games", "Record.positions", "Record.decisions"),
    *("RankNet.encode", "RankNet.heads", "TrainConfig.tables"),
    *("NetworkAgent.generator", "NetworkAgent.policy_is_distribution"),
    *("NetworkAgent.draw", "NetworkAgent.acts_by_probabilities"),
    *("Mixture.draw", "Mixture.generator", "Mixture.acts_by_probabilities"),
}


def signature(function):
    if hasattr(function, "model_rebuild"):  # pydantic names the fields only once a model is built
        function.model_rebuild()
    parameters = inspect.signature(function).parameters.values()
    parameters = [each for each in parameters if not each.name.startswith("_")]
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))


def describe(module_name):
    module = importlib.import_module(module_name)
    for name in sorted(module.__all__):
        value, path = getattr(module, name), f"{module_name}.{name}"
        yield path + (signature(value) if callable(value) else "")
        if inspect.isclass(value):
            fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
            ours = [base for base in value.__mro__ if base.__module__.startswith(PACKAGES)]
            members = {member for base in ours for member in vars(base)}
            for member in sorted(members | {field.name for field in fields}):
                if member.startswith(("_", "model_")) or f"{name}.{member}" in INTERNAL:
                    continue
                found = getattr(value, member, None)
                yield f"{path}.{member}" + (signature(found) if callable(found) else "")


def describe_commands():
    for name, command in typer.main.get_command(build_app()).commands.items():
        for parameter in command.params:
            value = parameter.default
            value = value.as_posix() if isinstance(value, Path) else value
            default = "" if parameter.required else f"={value!r}"
            for spelling in (*parameter.opts, *parameter.secondary_opts):
                yield f"chinese-ten {name} {spelling}{default}"


def stored(prefix):
    sections = (section.splitlines() for section in LISTING.read_text("utf-8").split("\n\n"))
    return next(lines[1:] for lines in sections if lines[0] == f"# {prefix}")


def check(section, lines):
    breaks, additions = compare(stored(section), lines)
    assert not breaks, "\n".join(breaks)
    if additions:
        warnings.warn("\n  ".join([f"not yet in {LISTING.name}:", *additions]), stacklevel=1)


@pytest.mark.parametrize("module", MODULES)
def test_names_and_signatures(module):
    check(module, describe(module))


@pytest.mark.slow
@pytest.mark.parametrize("module", WITH_EXTRAS)
def test_names_and_signatures_of_extras(module):
    pytest.importorskip(WITH_EXTRAS[module])
    check(module, describe(module))


def test_commands_and_flags():
    check("chinese-ten", describe_commands())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("f; g", "f", "g is gone"),
        ("f(a)", "f", "no longer be called"),
        ("f(a, b=1)", "f(a)", "b is gone"),
        ("f(a=1)", "f(renamed=1)", "a is gone"),
        ("f(a)", "f(a, /)", "a is gone"),
        ("f(**options)", "f()", "** is gone"),
        ("f(a=1, b=1)", "f(b=1, a=1)", "a has moved"),
        ("f(a, b=1)", "f(a, new=0, b=1)", "b has moved"),
        ("f(a=1)", "f(*, a=1)", "a has moved"),
        ("f(*rest)", "f(a=1, *rest)", "* has moved"),
        ("f(*, a=None)", "f(*, a=2)", "default of a was None, and is 2"),
        ("f(a=1)", "f(a)", "default of a was 1, and is gone"),
        ("f(a)", "f(a, *, b)", "b is new and required"),
        ("chinese-ten c --a=1; chinese-ten c --b=1", "chinese-ten c --a=1", "--b is gone"),
        ("chinese-ten c --a=1", "chinese-ten c --a=2", "default of --a"),
        ("chinese-ten c x", "chinese-ten c x; chinese-ten c --a", "--a is new and required"),
        ("chinese-ten c x", "chinese-ten c x; chinese-ten c y", "argument 2 is new and required"),
    ],
)
def test_a_break_is_found(old, new, message):
    assert message in compare(old.split("; "), new.split("; "))[0][0]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("f(a, /, *rest, b=1, c=2)", "f(x, /, *others, c=2, b=1)", []),
        ("f", "f; g(a)", ["g"]),
        ("f(a)", "f(a, b=1, *, c=None)", ["f: b is new", "f: c is new"]),
        ("f(a)", "f(a=1)", ["f: a may be passed in more ways"]),
        ("f(*, a=1)", "f(a=1)", ["f: a may be passed in more ways"]),
        ("chinese-ten c x", "chinese-ten c --a=1; chinese-ten c x", ["chinese-ten c: --a is new"]),
        ("chinese-ten c x", "chinese-ten c x; chinese-ten d x", ["chinese-ten d"]),
    ],
)
def test_an_addition_is_listed_and_is_no_break(old, new, expected):
    assert compare(old.split("; "), new.split("; ")) == ([], expected)


def test_only_a_break_fails_the_check():
    lines = stored("training")
    with pytest.warns(UserWarning, match=r"training\.novelty"):
        check("training", [*lines, "training.novelty()"])
    with pytest.raises(AssertionError, match="is gone"):
        check("training", lines[1:])


@pytest.mark.parametrize("command", COMMANDS)
def test_help_answers_and_a_wrong_flag_is_named(cli, command):
    assert "Usage" in cli(command, "--help").out
    result = cli(command, "--no-such-flag")
    assert (result.code, result.out, "no-such-flag" in result.err) == (2, "", True)


def test_help_loads_nothing_heavy():
    script = "import sys, training.cli as cli; cli.build_app(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert not {"torch", "numba", "numpy", "scipy"} & set(loaded.stdout.split())


if __name__ == "__main__":
    found = {name: list(describe(name)) for name in (*MODULES, *WITH_EXTRAS)}
    found["chinese-ten"] = list(describe_commands())
    for section, lines in found.items():
        check(section, lines)  # so that a break is never written over what it broke
    text = "\n\n".join("\n".join([f"# {name}", *lines]) for name, lines in found.items())
    LISTING.write_text(text + "\n", "utf-8")
