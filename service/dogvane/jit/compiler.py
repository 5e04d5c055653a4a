"""The decorators that compile kernels: `kernel`, `part` and `inline`."""

import contextlib
import functools
import gc
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import binding
from numba.core import codegen, compiler

from dogvane.jit.cache import digest_of, keep_on_disk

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
    """Compiles a function that only kernels call just far enough to be linked into them.

    numba would make machine code of it, and again for each caller: a third of a first start.
    """

    def __init__(self, typing: Any, target: Any, _: Any, *more: Any) -> None:
        super().__init__(typing, target, _ForLinking(target.codegen(), "part"), *more)


F = TypeVar("F", bound=Callable[..., Any])

# Without numba's runtime, passing an array costs no atomic change to its reference count.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_PART = {**_OPTIONS, "no_cpython_wrapper": True, "pipeline_class": PartCompiler}
_njit: Any = numba.njit

widened: Callable[[Any], int] = np.int64  # type: ignore[assignment]
"""In a kernel, `int` leaves a byte a byte, and mixing that with a signed integer gives a float."""
unsigned: Callable[[Any], int] = np.uint32  # type: ignore[assignment]
"""For an index below 2³². numba tests every signed index, in case it counts from the end."""


def kernel(function: F, **parts: Callable[..., Any]) -> F:
    """Compile a function that Python calls, and cache it on disk.

    `parts` stand in for the global names that it calls, so that one loop can be compiled once for
    each rule with no indirect call left in it.

    numba checks only the function's own file before it trusts its cache, so after an upgrade it
    would run old callees on new arrays. It names the cache after the function; here that name
    holds a digest of every file that can be compiled in.
    """
    twin = FunctionType(
        function.__code__, function.__globals__ | parts if parts else function.__globals__
    )
    functools.update_wrapper(twin, function)
    twin.__qualname__ += "_" + digest_of(one.__module__ for one in (function, *parts.values()))
    compiled = _njit(nogil=True, **_OPTIONS)(twin)
    keep_on_disk(compiled)
    return cast(F, compiled)


@contextlib.contextmanager
def _without_collections() -> Iterator[None]:
    """Compiling makes millions of objects that stay, and each search of them holds the GIL."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def unchecked(compiled: F) -> F:
    """Skip numba's check of the argument types after the first call. They must never vary.

    Working out the types of some forty arrays costs numba more than learning fifty rows.
    """
    dispatcher: Any = compiled
    entry: Any = None

    def call(*arguments: Any) -> Any:
        nonlocal entry
        if entry is not None:
            return entry(*arguments)
        with _without_collections():
            result = dispatcher(*arguments)
        entry = dispatcher.overloads[tuple(map(dispatcher.typeof_pyval, arguments))].entry_point
        return result

    return cast(F, functools.update_wrapper(call, compiled, (), ()))


def part(function: F) -> F:
    """Compile a function that only kernels call."""
    return cast(F, _njit(forceinline=False, **_PART)(function))


def inline(function: F) -> F:
    """As `part`, for work done on every row, where passing the arrays would cost too much."""
    return cast(F, _njit(forceinline=True, **_PART)(function))
