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
from numba.core import cgutils, codegen, compiler

from dogvane.jit.cache import digest_of, keep_on_disk

_numba: Any = numba
_llvm: Any = cgutils
_codegen: Any = codegen
_compiler: Any = compiler
_UNUSED_PASSES = {"with_lifting", "inline_closure_likes", "inline_inlinables", "nopython_rewrites"}
"""They search for `with` blocks, closures and array expressions, which no kernel has."""


class _ForLinking(_codegen.JITCodeLibrary):  # type: ignore[misc]
    """For a function that only kernels call, which is compiled just far enough to be linked.

    numba would make machine code of it, and again for each caller: a third of a first start.
    """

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


class _KernelCompiler(_compiler.Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [one for one in pipeline.passes if one[0].name() not in _UNUSED_PASSES]
        pipeline.finalize()
        return [pipeline]


class _PartCompiler(_KernelCompiler):
    def __init__(self, typing: Any, target: Any, _: Any, *more: Any) -> None:
        super().__init__(typing, target, _ForLinking(target.codegen(), "part"), *more)


F = TypeVar("F", bound=Callable[..., Any])

# Without numba's runtime, passing an array costs no atomic change to its reference count.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_PART = {**_OPTIONS, "no_cpython_wrapper": True, "pipeline_class": _PartCompiler}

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
    compiled = _numba.njit(nogil=True, pipeline_class=_KernelCompiler, **_OPTIONS)(twin)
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


def address_finder(compiled: Any) -> Callable[..., int]:
    """Gives a function that compiles a kernel for some arguments, and returns its machine address.

    As with `unchecked`, the types of the first call are taken to be those of all.
    """
    address = 0

    def find(*arguments: Any) -> int:
        nonlocal address
        if not address:
            types = tuple(map(compiled.typeof_pyval, arguments))
            with _without_collections():
                compiled.compile(types)
            found = compiled.overloads[types]
            address = found.library.get_pointer_to_function(found.fndesc.llvm_func_name)
        return address

    return find


@_numba.extending.intrinsic  # type: ignore[untyped-decorator]
def call_at(_: Any, address: Any, arguments: Any) -> Any:
    """Call the kernel at an address, which takes exactly these arguments and returns two floats.

    The caller can then be compiled without the kernel, and at the same time as it.
    """
    gives, takes = _numba.types.UniTuple(_numba.float64, 2), list(arguments)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention = context.call_conv
        callee = builder.inttoptr(
            values[0], convention.get_function_type(gives, takes).as_pointer()
        )
        given = _llvm.unpack_tuple(builder, values[1])
        status, result = convention.call_function(builder, callee, gives, takes, given)
        with _llvm.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return gives(address, arguments), lower


def _compiled_part(function: F, inlined: bool) -> F:
    compiled = _numba.njit(forceinline=inlined, **_PART)(function)
    template_for = compiled.get_call_template

    def get_call_template(types: Any, named: Any) -> Any:
        # numba would compile it again for each different constant that it is called with.
        return template_for(tuple(map(_numba.types.unliteral, types)), named)

    compiled.get_call_template = get_call_template
    return cast(F, compiled)


def part(function: F) -> F:
    """Compile a function that only kernels call."""
    return _compiled_part(function, inlined=False)


def inline(function: F) -> F:
    """As `part`, for work done on every row, where passing the arrays would cost too much."""
    return _compiled_part(function, inlined=True)
