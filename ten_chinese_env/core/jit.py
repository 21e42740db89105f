"""Decorators that compile a function with `numba.njit`, and cache it so that it cannot go stale.

numba checks only the file that defines a function, although the machine code also holds every
kernel and constant that the file imports. So a kernel is cached under a name that includes a
digest of its module and of all the project's modules that this one imports, however indirectly.
"""

import ast
import contextlib
import hashlib
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from ten_chinese_env.core.kernel_files import KernelFiles

if numba.config.DISABLE_JIT:
    raise ImportError("ten_chinese_env runs only as compiled code: unset NUMBA_DISABLE_JIT")

Function = TypeVar("Function", bound=Callable[..., Any])

PATIENCE = 2.0  # NOTICE is printed once compiling has taken this many seconds in total.
NOTICE = "Chinese Ten is compiling its engine for this machine. Later starts reuse the result."

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# For each module's name, this caches its import spec, the hash of its source, and its imports.
_SOURCES: dict[str, tuple[object, bytes, list[tuple[str, str]]]] = {}


class _CompileNotice(event.Listener):
    """Prints NOTICE on a terminal once compiling our `kernels` has taken long."""

    def __init__(self) -> None:
        self.kernels: set[Any] = set()
        self._spent, self._since, self._depth = 0.0, 0.0, 0

    def on_start(self, compiling: Any) -> None:
        self._count(compiling, 1)

    def on_end(self, compiling: Any) -> None:
        self._count(compiling, -1)

    def _count(self, compiling: Any, step: int) -> None:
        if compiling.data["dispatcher"] not in self.kernels:
            return
        before, now = self._spent, time.monotonic()
        self._spent += now - self._since if self._depth else 0  # one kernel can need another
        self._since, self._depth = now, self._depth + step
        # Workers share their parent's terminal, and would each repeat the notice.
        is_worker = multiprocessing.parent_process() or os.environ.get("LOCAL_RANK", "0") != "0"
        if not is_worker and before < PATIENCE <= self._spent:
            # stderr may be missing, closed, or a user's object that can only write.
            with contextlib.suppress(AttributeError, OSError, ValueError):
                if sys.stderr.isatty():
                    print(NOTICE, file=sys.stderr, flush=True)


_NOTICE = _CompileNotice()
event.register("numba:compile", _NOTICE)


def kernel(function: Function) -> Function:
    """Compile `function` on first use, without the GIL, and keep the result on disk."""
    return _compile(function, forceinline=False)


def inlined(function: Function) -> Function:
    """A `kernel` that is always merged into its callers: for the innermost loops."""
    return _compile(function, forceinline=True)


def _compile(function: Function, *, forceinline: bool) -> Function:
    function.__qualname__ += "_" + _digest(function.__module__)
    dispatcher = numba.njit(**_OPTIONS, forceinline=forceinline)(function)
    _NOTICE.kernels.add(dispatcher)
    # Replace numba's cache files with `KernelFiles`, which survive crashes and parallel writers.
    # This uses private attributes, which a later numba may lack (AttributeError). If no folder is
    # writable, `enable_caching` raises RuntimeError. In both cases the kernel still works.
    with contextlib.suppress(AttributeError, RuntimeError):
        dispatcher.enable_caching()
        cache = dispatcher._cache
        cache._cache_file = KernelFiles(Path(cache.cache_path), function)
    return cast(Function, dispatcher)


def _digest(module: str) -> str:
    """Hash the source of a module and of all the project's modules that it depends on."""
    packages = (module.partition(".")[0], "ten_chinese_env")
    found, waiting = {}, [module]
    while waiting:
        name = waiting.pop()
        if name not in found and name.partition(".")[0] in packages:
            found[name], imports = _source(name)
            # `from a import b` needs the module `a.b` if there is one, and otherwise `a` itself.
            waiting += [inner if inner in sys.modules else outer for outer, inner in imports]
    return hashlib.sha256(b"".join(found[name] for name in sorted(found))).hexdigest()[:12]


def _source(name: str) -> tuple[bytes, list[tuple[str, str]]]:
    """A module's hash and imports, as of its loading: a later edit is not in the running code."""
    module = sys.modules.get(name)
    file, spec = getattr(module, "__file__", None), getattr(module, "__spec__", None)
    if file is None:
        return b"", []
    if name not in _SOURCES or _SOURCES[name][0] is not spec:  # a reload makes a new spec
        text = Path(file).read_bytes()
        _SOURCES[name] = spec, hashlib.sha256(text).digest(), list(_imports(ast.parse(text)))
    return _SOURCES[name][1:]


def _imports(node: ast.AST) -> Iterator[tuple[str, str]]:
    """The imports outside functions, each as a module and the dotted name taken from it."""
    if isinstance(node, ast.Import):
        yield from ((alias.name, alias.name) for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and node.module:
        yield from ((node.module, f"{node.module}.{alias.name}") for alias in node.names)
    elif not isinstance(node, ast.FunctionDef | ast.expr):
        for child in ast.iter_child_nodes(node):
            yield from _imports(child)
