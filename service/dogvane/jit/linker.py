"""Compiling a function that only kernels call no further than is needed to link it into them.

numba would optimise each one and make machine code of it, together with all that it calls, and do
so again for every caller up the chain. That is a third of the time of a first start.
"""

from typing import Any

from llvmlite import binding
from numba.core import codegen, compiler

_codegen: Any = codegen
_compiler: Any = compiler


class _ForLinking(_codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        whole: Any = self.__dict__["_final_module"]
        self._finalized = True
        self._get_module_for_linking()
        # numba still wants an address for each function's environment.
        names = [one.name for one in whole.global_variables if "NumbaEnv" in one.name]
        stubs = "".join(f'@"{name}" = common global ptr null\n' for name in names)
        self._final_module = binding.parse_assembly(stubs)
        super()._finalize_final_module()


class PartCompiler(_compiler.Compiler):  # type: ignore[misc]
    def __init__(self, typing: Any, target: Any, _: Any, *more: Any) -> None:
        super().__init__(typing, target, _ForLinking(target.codegen(), "part"), *more)
