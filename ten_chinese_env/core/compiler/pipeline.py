"""numba's passes from bytecode to LLVM IR, less those that no kernel needs and with two of ours."""

from typing import Any

from numba import types
from numba.core import compiler, ir, ir_utils
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.registry import cpu_target
from numba.core.typed_passes import NopythonTypeInference
from numba.core.untyped_passes import IRProcessing

from ten_chinese_env.core.compiler.builtins import SUBSTITUTES
from ten_chinese_env.core.compiler.libraries import KernelLibrary

# So a kernel cannot use `with`, inner functions, comprehensions or `literal_unroll`.
_SKIPPED_PASSES = {
    "WithLifting",
    "InlineClosureLikes",
    "MakeFunctionToJitFunction",
    "InlineInlinables",
    "FindLiterallyCalls",
    "LiteralUnroll",
    "LiteralPropagationSubPipelinePass",
    "InlineOverloads",
    "NopythonRewrites",
}


class _Pass(FunctionPass):
    def __init__(self) -> None:
        super().__init__()


@register_pass(mutates_CFG=False, analysis_only=False)
class _SubstituteBuiltins(_Pass):
    _name = "ten_chinese_env_substitute_builtins"

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            loads = {load.target.name: load for load in block.find_insts(ir.Assign)}
            for call in block.find_exprs("call"):
                if call.func.name in loads and not (call.kws or call.vararg):
                    function = ir_utils.guard(_named_function, state.func_ir, call.func)
                    if substitute := SUBSTITUTES.get((function, len(call.args))):
                        load = loads[call.func.name]
                        load.value = ir.Global(function.__name__, substitute, call.loc)
                        state.func_ir._definitions[call.func.name] = [load.value]
        return False  # nothing that numba has worked out about the function is outdated


def _named_function(function_ir: Any, variable: Any) -> Any:
    """What `max` or `np.empty` stands for."""
    found = ir_utils.get_definition(function_ir, variable)
    if isinstance(found, ir.Global):
        return found.value
    ir_utils.require(isinstance(found, ir.Expr) and found.op == "getattr")
    return getattr(_named_function(function_ir, found.value), found.attr, None)


@register_pass(mutates_CFG=False, analysis_only=True)
class _DropReferenceCounts(_Pass):
    """A function that neither makes nor returns an array borrows all its arrays from its caller.

    Without the counts there is less to compile, and a call from Python costs less.
    """

    _name = "ten_chinese_env_drop_reference_counts"

    def run_pass(self, state: Any) -> bool:
        results = [state.return_type] + [
            signature.return_type
            for expression, signature in state.calltypes.items()
            if signature and not _is_view(expression, signature)
        ]
        if not any(map(_holds_array, results)):
            state.flags.nrt = False
            state.targetctx = compiler._make_subtarget(cpu_target.target_context, state.flags)
        return False


def _is_view(expression: Any, signature: Any) -> bool:
    if getattr(expression, "op", None) in ("getitem", "static_getitem"):
        return not _holds_array(signature.args[1])
    return False


def _holds_array(kind: Any) -> bool:
    if isinstance(kind, types.BaseTuple):
        return any(map(_holds_array, kind))
    if isinstance(kind, types.NestedArray | types.IteratorType | types.Pair):
        return False  # a part of a record, or of a loop over an array that the function has already
    return bool(cpu_target.target_context.data_model_manager[kind].contains_nrt_meminfo())


class CalleeCompiler(compiler.Compiler):
    def define_pipelines(self) -> Any:
        (passes,) = super().define_pipelines()
        passes.passes = [each for each in passes.passes if each[0].__name__ not in _SKIPPED_PASSES]
        passes.add_pass_after(_SubstituteBuiltins, IRProcessing)
        passes.add_pass_after(_DropReferenceCounts, NopythonTypeInference)
        passes.finalize()
        return [passes]


class KernelCompiler(CalleeCompiler):
    def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
        library = KernelLibrary(target.codegen(), "kernel")
        library.enable_object_caching()
        super().__init__(typing, target, library, *others)
