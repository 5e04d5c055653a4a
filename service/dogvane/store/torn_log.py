"""Repairs the private Valkey's append-only file (AOF) after a power cut has torn its end.

Valkey answers only once a write is synced, so a torn write was never acknowledged. Damage that is
followed by whole writes may have another cause, and is left for a person to judge.
"""

import logging
import mmap
import os
import re
import shutil
import time
from pathlib import Path

from dogvane.errors import Unavailable

log = logging.getLogger(__name__)

_COMMAND = re.compile(rb"\*([1-9]\d{0,9})\r\n")
_ARGUMENT = re.compile(rb"\$(\d{1,10})\r\n")
_BEGIN = re.compile(rb"\*1\r\n\$5\r\nMULTI\r\n", re.IGNORECASE)
_END = re.compile(rb"\*1\r\n\$4\r\nEXEC\r\n", re.IGNORECASE)
_UNWRITTEN_SECTOR = bytes(512)
_LONGEST_UNSYNCED_BYTES = 16 << 20


def mend(directory: Path) -> bool:
    """Cut the log after its last whole write, and keep a copy. Return False if it was whole."""
    if (path := _newest_log(directory)) is None:
        return False
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        size, (whole, damage) = len(data), _extent(data)
        if whole == size:
            return False
        if not _is_tail(data, damage):
            raise Unavailable(
                f"{path} is damaged at byte {damage:,} of {size:,}, and acknowledged writes may"
                " follow; restore a backup, or copy it and cut it there with valkey-check-aof --fix"
            )
    copy = directory / f"torn-{time.strftime('%Y%m%dT%H%M%S')}-{size}.aof"
    try:
        copy.touch(mode=0o600)
        shutil.copyfile(path, copy)
        with open(copy, "rb") as file:
            os.fsync(file.fileno())
    except OSError:
        copy.unlink(missing_ok=True)
        raise
    os.truncate(path, whole)
    log.warning(
        "%s ended in a torn write, as after a power cut: its last %d bytes were dropped, and a"
        " copy of it as it was is in %s",
        *(path, size - whole, copy),
    )
    return True


def _newest_log(directory: Path) -> Path | None:
    """Return the file that Valkey was appending to, or None if that is empty."""
    logs = directory.glob("appendonlydir/appendonly.aof.[0-9]*.incr.aof")
    path = max(logs, key=lambda path: (len(path.name), path.name), default=None)
    return path if path is not None and path.stat().st_size else None


def _extent(data: mmap.mmap) -> tuple[int, int]:
    """Return where the last whole command or transaction ends, and where the damage begins."""
    whole, at, inside = 0, 0, False
    while command := _COMMAND.match(data, at):
        inside = bool(_BEGIN.match(data, at)) or (inside and not _END.match(data, at))
        at = command.end()
        for _ in range(int(command[1])):
            argument = _ARGUMENT.match(data, at)
            end = argument.end() + int(argument[1]) if argument else len(data)
            if data[end : end + 2] != b"\r\n":
                return whole, at
            at = end + 2
        if not inside:
            whole = at
    return whole, at


def _is_tail(data: mmap.mmap, damage: int) -> bool:
    """Whether only the last write is torn. Its pages reach the disk in any order, leaving holes."""
    begin = _BEGIN.search(data, damage)
    if begin is None or not _END.search(data, begin.end()):
        return True
    hole = data.find(_UNWRITTEN_SECTOR, damage, begin.start()) >= 0
    return hole and len(data) - damage <= _LONGEST_UNSYNCED_BYTES
