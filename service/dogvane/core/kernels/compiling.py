"""How a kernel is compiled and cached."""

import contextlib
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

# Without numba's runtime, passing an array costs no atomic change to its reference count.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_njit: Any = numba.njit

widened: Callable[[Any], int] = np.int64  # type: ignore[assignment]
"""In a kernel, `int` leaves a byte a byte, and mixing that with a signed integer gives a float."""
unsigned: Callable[[Any], int] = np.uint32  # type: ignore[assignment]
"""For an index below 2³². numba tests every signed index, in case it counts from the end."""


def _digest_of_sources() -> str:
    here = Path(__file__).parent
    digest = hashlib.sha256(os.environ.get("NUMBA_BOUNDSCHECK", "").encode())
    for path in sorted([*here.glob("*.py"), *here.parent.glob("drift*.py")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


_DIGEST = _digest_of_sources()


def kernel(function: F) -> F:
    """Compile a function that Python calls, and cache it on disk.

    numba checks only the function's own file before it trusts its cache, so after an upgrade it
    would run old callees on new arrays. It names the cache after the function; here that name
    holds a digest of every file that can be compiled in.
    """
    function.__qualname__ += f"_{_DIGEST}"
    compiled = _njit(nogil=True, **_OPTIONS)(function)
    # With no writable directory, each start compiles afresh.
    with contextlib.suppress(RuntimeError):
        compiled.enable_caching()
    return cast(F, compiled)


def unchecked(compiled: F) -> F:
    """A kernel that takes the types of its first call on trust, for callers that fix every one.

    Working out the types of some forty arrays costs numba more than learning fifty rows.
    """
    dispatcher: Any = compiled
    entry: Any = None

    def call(*arguments: Any) -> Any:
        nonlocal entry
        if entry is not None:
            return entry(*arguments)
        result = dispatcher(*arguments)
        entry = dispatcher.overloads[tuple(map(dispatcher.typeof_pyval, arguments))].entry_point
        return result

    return cast(F, call)


def part(function: F) -> F:
    """Compile a function that only kernels call."""
    return cast(F, _njit(no_cpython_wrapper=True, forceinline=False, **_OPTIONS)(function))


def inline(function: F) -> F:
    """As `part`, for work done on every row, where passing the arrays would cost too much."""
    return cast(F, _njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))
