"""Settings of the whole process, for one whose only job is to serve."""

import contextlib
import ctypes
import resource
import sys

# Of glibc's mallopt.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def tune_process() -> None:
    with contextlib.suppress(ValueError, OSError):
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 1 << 20), most))
    # The event loop waits this long at most for a thread that runs Python code.
    sys.setswitchinterval(0.0005)
    # Bodies should reuse memory, as fresh pages cost more than the copying. Checkpoints of large
    # models should give theirs back, where by default each thread would keep its own.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 4 << 20)
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)
        mallopt(_M_ARENA_MAX, 1)
