"""Keeping compiled kernels on disk, where neither an upgrade nor a damaged file can do harm."""

import contextlib
import functools
import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from numba.core import caching, runtime

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (dogvane[\w.]*) import (\([^)]*\)|.*)", re.M)
_numba: Any = caching
_runtime: Any = runtime


@functools.cache
def _source_of(module: str) -> tuple[bytes, list[str]]:
    """Its digest, and the modules of this package that it may import."""
    path = _ROOT.joinpath(*module.split(".")).with_suffix(".py")
    if not path.is_file():
        return b"", []
    text, imported = path.read_text("utf-8"), []
    for origin, names in _IMPORT.findall(text):
        imported += [origin, *(f"{origin}.{name}" for name in re.findall(r"\w+", names))]
    return hashlib.sha256(text.encode()).digest(), imported


def digest_of(modules: Iterable[str]) -> str:
    """Of all the code that can be compiled into these modules' functions."""
    reached, waiting = set[str](), list(modules)
    while waiting:
        if (module := waiting.pop()) not in reached:
            reached.add(module)
            waiting += _source_of(module)[1]
    digest = hashlib.sha256(os.environ.get("NUMBA_BOUNDSCHECK", "").encode())
    for module in sorted(reached):
        digest.update(_source_of(module)[0])
    return digest.hexdigest()[:12]


class _Cache(_numba.FunctionCache):  # type: ignore[misc]
    """A file that cannot be read or written costs a compilation, and no more."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # numba would first import all that it needs to compile: a quarter of a warm start.
            _runtime.rtsys.initialize(context)
            return self._load_overload(signature, context)
        except Exception:  # Unpickling damaged bytes can raise anything.
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(signature, result)


def keep_on_disk(dispatcher: Any) -> None:
    # With no writable directory, each start compiles afresh.
    with contextlib.suppress(RuntimeError):
        dispatcher._cache = _Cache(dispatcher.py_func)


def is_awaited(dispatcher: Any) -> bool:
    """Whether a kernel is not compiled yet, here or on disk, and could be kept on disk."""
    if dispatcher.signatures or not isinstance(dispatcher._cache, _Cache):
        return False
    return not os.path.exists(dispatcher._cache._cache_file._index_path)
