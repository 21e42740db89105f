"""The `kernel` decorator: numba compilation with a disk cache that cannot go stale.

numba checks only the file that defines a function, although the machine code also holds every
kernel and constant that the file imports. So a kernel is cached under a name that includes a
digest of its module and of all the project's modules that this one imports, however indirectly.
"""

import ast
import contextlib
import functools
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from filelock import FileLock

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile `function` on first use, without the GIL, and keep the result on disk."""
    return _compile(function, forceinline=False)


def inlined(function: Function) -> Function:
    """A `kernel` that is always merged into its callers: for the innermost loops."""
    return _compile(function, forceinline=True)


def _compile(function: Function, *, forceinline: bool) -> Function:
    function.__qualname__ += "_" + _digest(function.__module__)
    dispatcher = numba.njit(nogil=True, error_model="numpy", forceinline=forceinline)(function)
    # With no writable folder anywhere, each process compiles for itself.
    with contextlib.suppress(RuntimeError):
        dispatcher.enable_caching()
        _save_one_at_a_time(dispatcher._cache)
    return cast(Function, dispatcher)


def _save_one_at_a_time(cache: Any) -> None:
    """Two processes that save different signatures at once would pick the same file name."""
    save = cache.save_overload

    def save_under_lock(signature: Any, compiled: Any) -> None:
        # A full disk costs the cache, not the game.
        with contextlib.suppress(OSError), FileLock(Path(cache.cache_path, "kernels.lock")):
            save(signature, compiled)

    cache.save_overload = save_under_lock


@functools.cache
def _digest(module: str) -> str:
    path = Path(str(sys.modules[module].__file__))
    root = path.parents[module.count(".")]
    packages = (module.partition(".")[0], "ten_chinese_env")
    found, waiting = {path}, [path]
    while waiting:
        for name in _imports(waiting.pop()):
            source = root.joinpath(*name.split(".")).with_suffix(".py")
            if name.startswith(packages) and source not in found and source.is_file():
                found.add(source)
                waiting.append(source)
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(found))).hexdigest()[:12]


@functools.cache
def _imports(path: Path) -> list[str]:
    """The dotted names that a file imports at its top level. Not all of them are modules."""
    names = []
    for node in ast.parse(path.read_bytes()).body:
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    return names
