"""Waiting for a condition, with a deadline."""

import time

NEVER = 3600
"""Seconds, for a timer that must not fire during a test."""


def eventually(check, seconds=20, interval=0.02):
    """The first true value that `check` gives."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, f"{check} did not come true within {seconds} s"
        time.sleep(interval)
    return value
