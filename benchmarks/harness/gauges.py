"""Readings taken again and again while something else goes on."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

_INTERVAL_SECONDS = 0.05


@contextlib.contextmanager
def sampled(read):
    """Gives a list, which grows by a reading twenty times a second, and by one at the end."""
    readings, done = [], threading.Event()

    def keep_reading():
        while not done.wait(_INTERVAL_SECONDS):
            readings.append(read())
        readings.append(read())

    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(keep_reading)
        try:
            yield readings
        finally:
            done.set()
    reading.result()
