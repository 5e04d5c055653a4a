"""The data directory: one user at a time, a format version, and a log that a crash left whole."""

import asyncio
import fcntl
import logging
import os
from pathlib import Path
from typing import TextIO

from dogvane.errors import Conflict, UnreadableModel

log = logging.getLogger(__name__)

FORMAT = 1
_LOCK_WAIT_SECONDS = 3


async def claim(directory: Path) -> TextIO:
    """Lock the directory. The lock lasts until this file, and every inherited copy, is closed."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock = open(directory / "lock", "a")  # noqa: SIM115
    try:
        await _lock(lock, directory)
        _check_format(directory)
    except BaseException:
        lock.close()
        raise
    return lock


def drop_zero_tail(directory: Path) -> None:
    """After a power cut a file may end in zeros that were never synced, and so never acknowledged.

    Valkey refuses such a log, though it accepts one that simply stops short.
    """
    for path in directory.glob("appendonlydir/*.incr.aof"):
        with open(path, "r+b") as file:
            size = end = file.seek(0, os.SEEK_END)
            while end:
                start = file.seek(max(0, end - 65536))
                end = start + len(file.read(end - start).rstrip(b"\0"))
                if end > start:
                    break
            if end < size:
                log.warning("dropping %d unwritten bytes from the end of %s", size - end, path)
                file.truncate(end)


async def _lock(lock: TextIO, directory: Path) -> None:
    # The Valkey of a server that was just killed needs a moment to finish.
    for _ in range(_LOCK_WAIT_SECONDS * 20):
        try:
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            await asyncio.sleep(0.05)
    raise Conflict(f"another dogvane is using {directory}; give this one its own --data-dir")


def _check_format(directory: Path) -> None:
    marker = directory / "format"
    found = marker.read_text(errors="replace").strip() if marker.exists() else ""
    if not found:
        marker.write_text(f"{FORMAT}\n")
    elif found != str(FORMAT):
        raise UnreadableModel(f"{directory} is in format {found[:20]}, which needs a newer dogvane")
