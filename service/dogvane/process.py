"""What a server sets up for its whole process."""

import asyncio
import contextlib
import ctypes
import os
import resource
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec

# Parameters of glibc's mallopt.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def log_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Log the event loop's errors, except uvloop's traceback for a TLS peer that has hung up."""
    if not context["message"].startswith("Fatal error on SSL"):
        loop.default_exception_handler(context)


def worker_threads(most: int | None = None) -> ThreadPoolExecutor:
    """Threads of low priority, so that on busy cores the event loop still answers predictions."""

    def give_way() -> None:
        if sys.platform == "linux":  # Elsewhere a priority belongs to the whole process.
            with contextlib.suppress(OSError):
                thread = threading.get_native_id()
                os.setpriority(os.PRIO_PROCESS, thread, os.getpriority(os.PRIO_PROCESS, thread) + 5)

    return ThreadPoolExecutor(most, initializer=give_way)


def prepare_structs(parent: type[msgspec.Struct] = msgspec.Struct) -> None:
    """Have msgspec study each struct now. Two threads that make it do so at once can crash it."""
    for struct in parent.__subclasses__():
        with contextlib.suppress(TypeError, NameError):  # It has fields that are never decoded.
            msgspec.msgpack.Decoder(struct)
        prepare_structs(struct)


def tune_process() -> None:
    with contextlib.suppress(ValueError, OSError):
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 1 << 20), most))
    # The event loop waits this long at most for a thread that runs Python code.
    sys.setswitchinterval(0.0001)
    # Bodies should reuse memory, as fresh pages cost more than the copying. Checkpoints of large
    # models should give theirs back, where by default each thread would keep its own.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 4 << 20)
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)
        mallopt(_M_ARENA_MAX, 1)
