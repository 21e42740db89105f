"""The kernel object: compiled in full for Python to call, and lightly for other kernels."""

import contextlib
import gc
from collections.abc import Iterator
from typing import Any

from numba import types
from numba.core import compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.extending import models, register_model

from ten_chinese_env.core.compiler.libraries import CalleeLibrary
from ten_chinese_env.core.compiler.pipeline import CalleeCompiler, KernelCompiler

_RESOLVED_CALLS: dict[Any, Any] = {}


class Kernel(CPUDispatcher):
    """What `numba.njit` returns, but compiled by this package."""

    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        self._callees: dict[Any, Any] = {}
        super().__init__(function, targetoptions=options, pipeline_class=KernelCompiler)

    @property
    def _numba_type_(self) -> Any:
        return _Callee(self)

    def compile(self, signature: Any) -> Any:
        with global_compiler_lock, _remembering_calls(), _without_garbage_collection():
            return super().compile(signature)

    def as_callee(self, arguments: Any) -> Any:
        """The result of compiling it for other kernels to call with arguments of these types."""
        if arguments not in self._callees:
            flags = compiler.Flags()
            self.targetdescr.options.parse_as_flags(flags, self.targetoptions)
            flags.no_compile = flags.no_cpython_wrapper = True
            library = CalleeLibrary(self.targetctx.codegen(), self.py_func.__qualname__)
            result = CalleeCompiler(
                self.typingctx, self.targetctx, library, arguments, None, flags, {}
            ).compile_extra(self.py_func)
            self.targetctx.insert_user_function(result.fndesc, result.fndesc, [library])
            self._callees[arguments] = result
        return self._callees[arguments]


class _Callee(types.Dispatcher):
    """numba's type for a kernel that another kernel calls."""

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Any:
        if keywords:
            raise TypeError("a kernel passes its arguments to another by position")
        return self.dispatcher.as_callee(tuple(map(_widened, arguments))).signature

    def get_impl_key(self, signature: Any) -> Any:
        return self.dispatcher.as_callee(signature.args).fndesc


register_model(_Callee)(models.OpaqueModel)


def _widened(kind: Any) -> Any:
    """One version of a function serves every constant and every width of signed integer."""
    kind = types.unliteral(kind)
    return types.int64 if isinstance(kind, types.Integer) and kind.signed else kind


@contextlib.contextmanager
def _remembering_calls() -> Iterator[None]:
    """For every sum that it meets, numba tries dozens of definitions of `+`."""
    resolve = types.Function.get_call_type

    def remembered(function: Any, context: Any, arguments: Any, keywords: Any) -> Any:
        key = function, tuple(arguments), tuple(dict(keywords).items())
        if key not in _RESOLVED_CALLS:
            _RESOLVED_CALLS[key] = resolve(function, context, arguments, keywords)
        return _RESOLVED_CALLS[key]

    types.Function.get_call_type = remembered
    try:
        yield
    finally:
        types.Function.get_call_type = resolve


@contextlib.contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Compiling makes millions of objects, and each collection looks at all of torch's as well."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
