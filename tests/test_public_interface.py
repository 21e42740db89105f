"""What users may rely on. The stored listing may gain lines, and never lose or change one.

To write it again: python -m tests.test_public_interface
"""

import dataclasses
import importlib
import inspect
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from training.cli import COMMANDS, build_app

LISTING = Path(__file__).parent / "data" / "public_interface.txt"
MODULES = ["ten_chinese_env", "ten_chinese_env.chinese_ten_v0", "training"]
WITH_EXTRAS = {"ten_chinese_env.sb3": "stable_baselines3", "ten_chinese_env.openspiel": "pyspiel"}
# Shared between the project's own modules, and in no page of the manual.
INTERNAL = {
    *("Record.table", "Record.games", "Record.positions", "Record.decisions"),
    *("RankNet.encode", "RankNet.heads", "TrainConfig.tables"),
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
            for member in sorted({*vars(value), *(field.name for field in fields)}):
                if member.startswith(("_", "model_")) or f"{name}.{member}" in INTERNAL:
                    continue
                found = getattr(value, member, None)
                yield f"{path}.{member}" + (signature(found) if inspect.isroutine(found) else "")


def describe_commands():
    for name, command in typer.main.get_command(build_app()).commands.items():
        for parameter in command.params:
            yield f"chinese-ten {name} {'/'.join(parameter.opts)}"


def stored(prefix):
    sections = (section.splitlines() for section in LISTING.read_text("utf-8").split("\n\n"))
    return next(lines[1:] for lines in sections if lines[0] == f"# {prefix}")


@pytest.mark.parametrize("module", MODULES)
def test_names_and_signatures(module):
    assert list(describe(module)) == stored(module)


@pytest.mark.slow
@pytest.mark.parametrize("module", WITH_EXTRAS)
def test_names_and_signatures_of_extras(module):
    pytest.importorskip(WITH_EXTRAS[module])
    assert list(describe(module)) == stored(module)


def test_commands_and_flags():
    assert list(describe_commands()) == stored("chinese-ten")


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
    found = {name: describe(name) for name in (*MODULES, *WITH_EXTRAS)}
    found["chinese-ten"] = describe_commands()
    text = "\n\n".join("\n".join([f"# {name}", *lines]) for name, lines in found.items())
    LISTING.write_text(text + "\n", "utf-8")
