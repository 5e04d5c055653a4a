"""The private Valkey: started durable, restarted if it dies, never left behind."""

import asyncio
import contextlib
import errno
import logging
import os
import signal
import socket
import subprocess
import tempfile
from collections.abc import AsyncIterator, Iterator
from functools import partial
from pathlib import Path

from dogvane.errors import Unavailable
from dogvane.loops import stop
from dogvane.store import datadir, torn_log
from dogvane.store.address import Address
from dogvane.store.server_program import server_program

log = logging.getLogger(__name__)

# The shell becomes the server, and leaves a helper that reads a pipe from us. However we end, even
# by SIGKILL, the pipe closes and the helper stops the server's process group.
_TIED = 'exec 3<&0; { read -r _ <&3; kill 0; } & exec "$@" 3<&- </dev/null'
_SETTINGS = {
    "appendonly": "yes",
    "appendfsync": "always",
    # A log of plain commands opens in any Redis or Valkey, and can be mended.
    "aof-use-rdb-preamble": "no",
    # Its own repair can leave half a transaction, which the start after that would apply.
    "aof-load-truncated": "no",
    "auto-aof-rewrite-min-size": "256mb",
    "save": "",
    "maxmemory-policy": "noeviction",
    "bind": "127.0.0.1",
    "unixsocketperm": "700",
    "loglevel": "warning",
}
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
        with _explained(directory):
            lock = stack.enter_context(await datadir.claim(directory))
        path = directory / "valkey.sock"
        if len(os.fsencode(path)) > _LONGEST_SOCKET_PATH:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")), path.name)
        server = _Server(program, directory, path, port, lock.fileno())
        stack.callback(server.stop)
        await server.start()
        keeper = asyncio.create_task(server.keep_alive())
        try:
            yield Address(
                "single", ((str(path), 0),), trouble=partial(datadir.full_disk, directory)
            )
        finally:
            await stop(keeper)


@contextlib.contextmanager
def _explained(directory: Path) -> Iterator[None]:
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
        self._command = ["/bin/sh", "-c", _TIED, "sh", str(program), *flags]
        self._directory = directory
        self._log = directory / "valkey.log"
        self._log_start = 0
        self._socket_path = socket_path
        self._lock = lock
        self._process: subprocess.Popen[bytes] | None = None

    async def start(self) -> None:
        with _explained(self._directory):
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
            if datadir.full_disk(self._directory):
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
            )
        while not await asyncio.to_thread(self._answers):
            if process.poll() is not None:
                return False
            await asyncio.sleep(0.01)
        return True

    def _answers(self) -> bool:
        """False also while it loads its data."""
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(1)
            probe.connect(str(self._socket_path))
            probe.sendall(b"PING\r\n")
            return probe.recv(64).startswith(b"+PONG")
        return False

    def _cause(self) -> str:
        """On a full disk it could not write its last words."""
        if full := datadir.full_disk(self._directory):
            return full
        said = b""
        with contextlib.suppress(OSError):
            said = self._log.read_bytes()[self._log_start :]
        lines = said.decode(errors="replace").strip().splitlines()[-2:] or ["it said nothing"]
        return " ".join(line.partition(" # ")[2] or line for line in lines) + f" (see {self._log})"
