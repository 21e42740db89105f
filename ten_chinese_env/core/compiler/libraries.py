"""LLVM's part of compiling, done once for each kernel that Python calls.

numba optimises every function and turns it into machine code, then does both again inside each of
its callers. Here a function that a kernel calls stays LLVM IR until that kernel links it.
"""

from typing import Any

import llvmlite.binding as llvm
from numba.core import codegen


class _Library(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Tidy each function, where numba would optimise it in full."""
        module.data_layout = self._codegen._data_layout
        builder = self._codegen._pass_builder()
        for function in module.functions:
            if not function.is_declaration:
                passes = llvm.create_new_function_pass_manager()
                passes.add_sroa_pass()
                passes.add_simplify_cfg_pass()
                # numba copies a record as one value, which LLVM would later split into its bytes.
                passes.add_mem_copy_opt_pass()
                passes.run(function, builder)


class CalleeLibrary(_Library):
    """The LLVM IR of one function, never turned into machine code by itself."""

    def finalize(self) -> None:
        self._finalized = True


class KernelLibrary(_Library):
    """The machine code of a kernel that Python calls, with all the functions that it needs."""

    def finalize(self) -> None:
        # The linker drops a function that nothing calls yet, so callers must come before callees.
        callees_first: dict[Any, None] = {}

        def visit(library: Any) -> None:
            if library not in callees_first:
                if isinstance(library, CalleeLibrary):
                    for callee in library._linking_libraries:
                        visit(callee)
                callees_first[library] = None

        for library in self._linking_libraries:
            visit(library)
        self._linking_libraries: list[Any] = list(reversed(callees_first))
        super().finalize()

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)
