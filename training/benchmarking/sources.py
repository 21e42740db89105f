"""Finding the code and the settings that a training command reads, so that an edit is noticed."""

import ast
import contextlib
import importlib.machinery
import importlib.util
import os
import re
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from pathlib import Path

# A file of another kind may be one that the command writes, such as a log.
_CODE_AND_SETTINGS = (".py", ".sh", ".toml", ".yaml", ".yml", ".json", ".ini", ".cfg", ".gin")


def source_files(words: Sequence[str]) -> set[Path]:
    """The files that a command names, and the Python code that they import, libraries aside.

    No code is run to find them. A package counts as a whole, because it may import its own
    modules in ways that cannot be read from its text.
    """
    scripts = [Path(word) for word in words if word.endswith(".sh") and os.path.isfile(word)]
    # A shell script, or the text after `sh -c`, names files in the same way as the command.
    text = " ".join([*words, *(script.read_text(errors="replace") for script in scripts)])
    names = {*words, *(word.partition("=")[2] for word in words), *re.findall(r"[\w./:-]+", text)}
    unread = {
        Path(name).resolve()
        for name in names
        if name.endswith(_CODE_AND_SETTINGS) and os.path.isfile(name)
    }
    folders = [*sorted({str(file.parent) for file in unread}), os.getcwd(), *sys.path]
    # A word may name a module, as in `-m module` or `module:attribute`. Our trainer always counts.
    modules = {re.split("[.:]", name)[0] for name in names} | {"training"}
    files: set[Path] = set()
    seen: set[str] = set()
    while modules or unread:
        unread |= {file for module in modules for file in _own_code(module, folders)} - files
        seen |= modules
        modules = {module for file in unread for module in _imports(file)} - seen
        files, unread = files | unread, set()
    return files


def _own_code(module: str, folders: list[str]) -> Iterator[Path]:
    """The files of a top-level module or package, unless it is an installed library."""
    if not module.isidentifier():
        return
    specs = [importlib.machinery.PathFinder.find_spec(module, folders)]
    with contextlib.suppress(ValueError):  # This also finds a project that is installed with -e.
        specs.append(importlib.util.find_spec(module))
    for spec in filter(None, specs):
        for place in map(Path, spec.submodule_search_locations or [spec.origin or ""]):
            if not _is_library(place):
                found = place.rglob("*.py") if spec.submodule_search_locations else [place]
                for file in found:  # A word such as `env` may name a virtual environment's folder.
                    if file.is_file() and not _is_library(file):
                        yield file.resolve()


def _is_library(path: Path) -> bool:
    is_standard = path.is_relative_to(sysconfig.get_path("stdlib"))
    return is_standard or bool({"site-packages", "dist-packages"}.intersection(path.parts))


def _imports(file: Path) -> Iterator[str]:
    """The top-level modules that a file imports. A broken one is left for its run to report."""
    with contextlib.suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(file.read_bytes() if file.suffix == ".py" else "")):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module.partition(".")[0]
