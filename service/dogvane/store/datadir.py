"""The data directory: one user at a time, a format version, and room to write."""

import asyncio
import contextlib
import fcntl
import shutil
from pathlib import Path
from typing import TextIO

from dogvane.errors import Conflict, UnreadableModel

FORMAT = 1
_LOCK_WAIT_SECONDS = 3
_LEAST_FREE_BYTES = 4 << 20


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


def full_disk(directory: Path) -> str | None:
    """Says so if the disk is full. A write that failed is taken back, which leaves a little."""
    with contextlib.suppress(OSError):
        if (free := shutil.disk_usage(directory).free) < _LEAST_FREE_BYTES:
            return f"the disk that holds {directory} is full ({free >> 10:,} KiB free)"
    return None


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
