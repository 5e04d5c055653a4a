"""Halves the wait for a rule's first compilation, by sharing the work with a second process.

That process runs `python -m dogvane.model.first_start RULE`. It compiles the rule's own steps into
the cache on disk, while this one compiles the loop that calls them. If it fails, or the cache
cannot be written, this one compiles the steps too.
"""

import atexit
import contextlib
import fcntl
import os
import subprocess
import sys
from typing import Any

import numpy as np

from dogvane.helpers import start_module
from dogvane.jit.cache import is_awaited
from dogvane.model.kernels import kernels_of
from dogvane.model.model import Model
from dogvane.model.model import warm_up as warm_up_here
from dogvane.model.settings_checks import parse_settings
from dogvane.rules.registry import RULES
from dogvane.samples.limits import Limits
from dogvane.samples.sample import batch_of_arrays

_helpers: dict[str, subprocess.Popen[bytes]] = {}


def start_helper(rule: str) -> None:
    """Begin to compile a rule's steps in another process, unless they are cached."""
    step = kernels_of(RULES[rule].load().steps).step
    if rule in _helpers or (os.cpu_count() or 1) < 2 or not is_awaited(step):
        return
    with contextlib.suppress(OSError):
        _helpers[rule] = start_module(__name__, rule)
        atexit.register(_helpers[rule].kill)


def warm_up(rule: str) -> None:
    """Compile or load all that a model of this rule needs."""
    start_helper(rule)
    if rule in _helpers:
        _compile_loop(rule)
        _helpers[rule].wait()
    warm_up_here(rule)


def _compile_loop(rule: str) -> None:
    model = Model(parse_settings({"rule": rule}, Limits()))
    kernels = model.engine.kernels

    def learn_nothing(*arguments: Any) -> tuple[int, bool]:
        *before, start, end, trace, odds = arguments
        kernels.learn(*before, start, start, trace, odds)
        return end, False

    model.engine.kernels = kernels._replace(learn=learn_nothing, step_address=lambda *_: 0)
    model.learn(batch_of_arrays(np.ones((1, 1)), [1]))


def _compile_steps(rule: str) -> None:
    model, row = Model(parse_settings({"rule": rule}, Limits())), np.ones((1, 1))
    model.engine.kernels = model.engine.kernels._replace(learn=lambda *_: (len(row), False))
    model.learn(batch_of_arrays(row, [1]))
    model.predict(batch_of_arrays(row), explain=True)
    model.engine.direction()


if __name__ == "__main__":
    # Of servers that start together, one helper compiles and the others then find the cache.
    with open(__file__, "rb") as shared:
        with contextlib.suppress(OSError):
            fcntl.flock(shared, fcntl.LOCK_EX)
        _compile_steps(sys.argv[1])
