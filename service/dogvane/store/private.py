"""The private Valkey: started durable, restarted if it dies, never left behind."""

import asyncio
import contextlib
import logging
import os
import signal
import socket
import subprocess
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from dogvane.errors import Unavailable
from dogvane.store import datadir
from dogvane.store.address import Address
from dogvane.store.binary import server_program
from dogvane.waking import stop

log = logging.getLogger(__name__)

# The shell becomes the server, and leaves a helper that reads a pipe from us. However we end, even
# by SIGKILL, the pipe closes and the helper stops the server's process group.
_TIED = 'exec 3<&0; { read -r _ <&3; kill 0; } & exec "$@" 3<&- </dev/null'
_SETTINGS = {
    "appendonly": "yes",
    "appendfsync": "always",
    # A log of plain commands opens in any Redis or Valkey, and can be mended.
    "aof-use-rdb-preamble": "no",
    "auto-aof-rewrite-min-size": "256mb",
    "save": "",
    "maxmemory-policy": "noeviction",
    "bind": "127.0.0.1",
    "unixsocketperm": "700",
    "loglevel": "warning",
}
_LONGEST_SOCKET_PATH = 100


@contextlib.asynccontextmanager
async def private_server(
    directory: Path, port: int | None, *, download: bool
) -> AsyncIterator[Address]:
    program = await server_program(download=download)
    directory = directory.expanduser().resolve()
    with contextlib.ExitStack() as stack:
        lock = stack.enter_context(await datadir.claim(directory))
        path = directory / "valkey.sock"
        if len(os.fsencode(path)) > _LONGEST_SOCKET_PATH:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")), path.name)
        server = _Server(program, directory, path, port, lock.fileno())
        stack.callback(server.stop)
        await server.start()
        keeper = asyncio.create_task(server.keep_alive())
        try:
            yield Address("single", ((str(path), 0),))
        finally:
            await stop(keeper)


class _Server:
    def __init__(
        self, program: Path, directory: Path, socket_path: Path, port: int | None, lock: int
    ) -> None:
        settings = _SETTINGS | {"dir": directory, "unixsocket": socket_path, "port": port or 0}
        flags = [part for key, value in settings.items() for part in (f"--{key}", str(value))]
        self._command = ["/bin/sh", "-c", _TIED, "sh", str(program), *flags]
        self._directory = directory
        self._log = directory / "valkey.log"
        self._socket_path = socket_path
        self._lock = lock
        self._process: subprocess.Popen[bytes] | None = None

    async def start(self) -> None:
        datadir.drop_zero_tail(self._directory)
        with open(self._log, "wb") as output:
            # Its own process group, so that Ctrl-C leaves it running for our last checkpoints.
            self._process = process = subprocess.Popen(
                self._command,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                pass_fds=[self._lock],
                process_group=0,
            )
        while not await asyncio.to_thread(self._answers):
            if process.poll() is not None:
                raise Unavailable(f"the private Valkey did not start: {self._last_words()}")
            await asyncio.sleep(0.01)

    async def keep_alive(self) -> None:
        while True:
            await asyncio.sleep(0.2)
            if self._process is not None and self._process.poll() is None:
                continue
            log.error("the private Valkey has stopped; starting it again")
            self.stop()
            try:
                await self.start()
            except (Unavailable, OSError) as error:
                log.error("%s", error)
                await asyncio.sleep(2)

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

    def _answers(self) -> bool:
        """False also while it loads its data."""
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(1)
            probe.connect(str(self._socket_path))
            probe.sendall(b"PING\r\n")
            return probe.recv(64).startswith(b"+PONG")
        return False

    def _last_words(self) -> str:
        lines = self._log.read_text(errors="replace").strip().splitlines() or ["it said nothing"]
        return f"{lines[-1].partition(' # ')[2] or lines[-1]} (see {self._log})"
