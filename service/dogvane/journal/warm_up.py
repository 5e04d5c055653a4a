"""Compiling kernels, or loading them from the cache, while the server goes on answering."""

import asyncio
import atexit
import gc
import logging
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from dogvane.history import memory
from dogvane.model.first_start import warm_up
from dogvane.model.model import is_compiled

log = logging.getLogger(__name__)

_SLOW_SECONDS = 3
_HISTORY = "the history of entities"

_rules: dict[str, Future[None]] = {}
_one_at_a_time = threading.Lock()


async def warm(rule: str) -> None:
    """Returns once a model of this rule can be used on the event loop."""
    if is_compiled(rule):
        return
    if rule not in _rules or _rules[rule].done():
        _rules[rule] = in_background(partial(warm_up, rule), f"the rule '{rule}'")
    await asyncio.wrap_future(_rules[rule])


async def warm_history() -> None:
    """Returns once the history of entities can be used on the event loop."""
    compiling = _rules.get(_HISTORY)
    if compiling is None or (compiling.done() and compiling.exception()):
        compiling = _rules[_HISTORY] = in_background(memory.warm_up, _HISTORY)
    if not compiling.done():
        await asyncio.wrap_future(compiling)


def in_background(work: Callable[[], None], what: str) -> Future[None]:
    """On a daemon thread, so that Ctrl-C need not wait for a first compilation."""
    done = Future[None]()
    done.set_running_or_notify_cancel()  # Now no one who waits can cancel it for the others.

    def run() -> None:
        try:
            with _one_at_a_time:
                work()
        except BaseException as error:
            done.set_exception(error)
            return
        if gc.get_freeze_count():
            gc.freeze()  # As the server did at start, for the objects that numba has made since.
        done.set_result(None)

    def explain() -> None:
        if not done.done():
            log.info("compiling the kernels of %s; later starts will find them cached", what)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    atexit.register(_wait_for, thread)
    asyncio.get_running_loop().call_later(_SLOW_SECONDS, explain)
    return done


def _wait_for(thread: threading.Thread) -> None:
    """At exit Python unloads LLVM, which would crash a thread that is still using it."""
    try:
        thread.join()
    except KeyboardInterrupt:
        os._exit(130)
