"""The Valkey that `dogvane serve` runs when it is given no Redis, and its data directory.

It syncs every write, is restarted if it dies, and never outlives this process.
"""

import asyncio
import contextlib
import errno
import fcntl
import logging
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import AsyncIterator, Iterator
from functools import partial
from pathlib import Path
from typing import TextIO

from dogvane.errors import Conflict, Unavailable, UnreadableModel
from dogvane.loops import stop
from dogvane.store import torn_log
from dogvane.store.address import Address
from dogvane.store.server_program import server_program

log = logging.getLogger(__name__)

# The shell starts a helper that reads a pipe from this process, then becomes the server. However
# this process ends, even by SIGKILL, the pipe closes and the helper stops the server.
_STOP_WITH_PARENT = 'exec 3<&0; { read -r _ <&3; kill 0; } & exec "$@" 3<&- </dev/null'
_SETTINGS = {
    "appendonly": "yes",
    "appendfsync": "always",
    # A log of plain commands opens in any Redis or Valkey, and can be mended.
    "aof-use-rdb-preamble": "no",
    # Valkey's own repair can leave half a transaction, which a later start would apply.
    "aof-load-truncated": "no",
    "auto-aof-rewrite-min-size": "256mb",
    "save": "",
    "maxmemory-policy": "noeviction",
    "bind": "127.0.0.1",
    "unixsocketperm": "700",
    "loglevel": "warning",
}
_DIRECTORY_FORMAT = "1"
_LOCK_WAIT_SECONDS = 3
_LEAST_FREE_BYTES = 4 << 20
_LONGEST_SOCKET_PATH = 100
_LONGEST_LOG_BYTES = 1 << 20
_RETRY_SECONDS = 2


@contextlib.asynccontextmanager
async def private_server(
    directory: Path, port: int | None, *, download: bool
) -> AsyncIterator[Address]:
    program = await server_program(download=download)
    directory = directory.expanduser().resolve()
    with contextlib.ExitStack() as stack:
        with _naming_full_disk(directory):
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = stack.enter_context(open(directory / "lock", "a"))
            await _lock(lock, directory)
            _check_format(directory)
        path = directory / "valkey.sock"
        if len(os.fsencode(path)) > _LONGEST_SOCKET_PATH:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")), path.name)
        server = _Server(program, directory, path, port, lock.fileno())
        stack.callback(server.stop)
        await server.start()
        keeper = asyncio.create_task(server.keep_alive())
        try:
            yield Address("single", ((str(path), 0),), diagnose=partial(_full_disk, directory))
        finally:
            await stop(keeper)


async def _lock(lock: TextIO, directory: Path) -> None:
    """Lock the directory until `lock` is closed, both here and in the Valkey that inherits it."""
    # The Valkey of a server that was just killed needs a moment to finish.
    for _ in range(_LOCK_WAIT_SECONDS * 20):
        with contextlib.suppress(BlockingIOError):
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        await asyncio.sleep(0.05)
    raise Conflict(f"another dogvane is using {directory}; give this one its own --data-dir")


def _check_format(directory: Path) -> None:
    marker = directory / "format"
    found = marker.read_text(errors="replace").strip() if marker.exists() else ""
    if not found:
        marker.write_text(f"{_DIRECTORY_FORMAT}\n")
    elif found != _DIRECTORY_FORMAT:
        raise UnreadableModel(f"{directory} is in format {found[:20]}, which needs a newer dogvane")


def _full_disk(directory: Path) -> str | None:
    """Return a message if the disk is all but full. Undoing a failed write frees a little."""
    with contextlib.suppress(OSError):
        if (free := shutil.disk_usage(directory).free) < _LEAST_FREE_BYTES:
            return f"the disk that holds {directory} is full ({free >> 10:,} KiB free)"
    return None


@contextlib.contextmanager
def _naming_full_disk(directory: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise Unavailable(f"the disk that holds {directory} is full: {error.strerror}") from None


class _Server:
    def __init__(
        self, program: Path, directory: Path, socket_path: Path, port: int | None, lock: int
    ) -> None:
        settings = _SETTINGS | {"dir": directory, "unixsocket": socket_path, "port": port or 0}
        flags = [part for key, value in settings.items() for part in (f"--{key}", str(value))]
        self._command = ["/bin/sh", "-c", _STOP_WITH_PARENT, "sh", str(program), *flags]
        self._directory = directory
        self._log = directory / "valkey.log"
        self._log_start = 0
        self._socket_path = socket_path
        self._lock = lock
        self._process: subprocess.Popen[bytes] | None = None

    async def start(self) -> None:
        with _naming_full_disk(self._directory):
            if await self._launch():
                return
            mended = await asyncio.to_thread(torn_log.mend, self._directory)
            if not (mended and await self._launch()):
                raise Unavailable(f"the private Valkey did not start: {self._cause()}")

    async def keep_alive(self) -> None:
        while True:
            await asyncio.sleep(0.2)
            if self._process is not None and self._process.poll() is None:
                continue
            if self._process is not None:
                log.error("the private Valkey has stopped; starting it again: %s", self._cause())
            if _full_disk(self._directory):
                await asyncio.sleep(_RETRY_SECONDS)  # Its first write would stop it again.
            try:
                await self.start()
            except (Unavailable, OSError) as error:
                log.error("%s", error)
                self.stop()
                await asyncio.sleep(_RETRY_SECONDS)

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is None or process.stdin is None:
            return
        process.stdin.close()
        try:
            process.wait(2)
        except subprocess.TimeoutExpired:
            # All that was acknowledged is on disk already.
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    async def _launch(self) -> bool:
        self.stop()
        if self._log.exists() and self._log.stat().st_size > _LONGEST_LOG_BYTES:
            self._log.replace(self._log.with_suffix(".log.1"))
        with open(self._log, "ab") as output:
            self._log_start = output.tell()
            # Its own process group, so that Ctrl-C leaves it running for our last checkpoints.
            self._process = process = subprocess.Popen(
                self._command,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=os.environ | {"LC_ALL": "C"},  # It refuses a locale that is not installed.
                pass_fds=[self._lock],
                process_group=0,
                umask=0o077,  # Its files hold raw samples, and the directory may be open to all.
            )
        while not await asyncio.to_thread(self._answers):
            if process.poll() is not None:
                return False
            await asyncio.sleep(0.01)
        return True

    def _answers(self) -> bool:
        """Whether Valkey answers a PING, which it refuses while it loads its data."""
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(1)
            probe.connect(str(self._socket_path))
            probe.sendall(b"PING\r\n")
            return probe.recv(64).startswith(b"+PONG")
        return False

    def _cause(self) -> str:
        """Say why Valkey stopped: a full disk, where it cannot log, or its log's last lines."""
        if full := _full_disk(self._directory):
            return full
        said = b""
        with contextlib.suppress(OSError):
            said = self._log.read_bytes()[self._log_start :]
        lines = said.decode(errors="replace").strip().splitlines()[-2:] or ["it said nothing"]
        return " ".join(line.partition(" # ")[2] or line for line in lines) + f" (see {self._log})"
