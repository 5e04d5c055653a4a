"""What every benchmark is given: its size, a scratch directory, servers, and interleaved rounds."""

import contextlib
import gc
import shutil
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.harness.checks import require
from benchmarks.harness.service import Service
from tests.support.servers import Server


def say(text):
    print(text, file=sys.stderr, flush=True)


def py_spy():
    return shutil.which("py-spy", path=Path(sys.executable).parent) or shutil.which("py-spy")


@dataclass
class Bench:
    name: str
    directory: Path
    quick: bool = False
    rounds: int | None = None
    profiles: Path | None = None
    serve_flags: tuple[str, ...] = ()

    @property
    def seconds(self):
        """Of one stretch of load."""
        return self.size(0.7, 0.3)

    def size(self, full, quick):
        return quick if self.quick else full

    def round_count(self, full):
        return self.rounds or self.size(full, 1)

    def interleave(self, *sides, rounds=5):
        """Call each side once a round, and give each one's outcomes.

        The order turns round every time, so that a machine whose speed drifts favours no side.
        """
        outcomes = [[] for _ in sides]
        turns = list(zip(sides, outcomes, strict=True))
        for _ in range(self.round_count(rounds)):
            for side, found in turns:
                # A collection that walks the prepared samples would be charged to a peer.
                gc.freeze()
                found.append(side())
            turns.reverse()
        gc.unfreeze()
        return outcomes

    @contextlib.contextmanager
    def server(self, *flags):
        server = Server(Path(tempfile.mkdtemp(dir=self.directory)), *flags, *self.serve_flags)
        try:
            server.start()
            say(f"  the server is process {server.process.pid}, at {server.url}")
            with self._profiling(server):
                yield server
        finally:
            server.http.close()
            if server.process is not None:
                server.stop()
        require("Traceback" not in server.log, f"the server logged a failure:\n{server.log}")

    @contextlib.contextmanager
    def service(self):
        """A new server with its private Valkey."""
        with self.server() as server:
            service = Service(server)
            with service.redis:
                yield service

    @contextlib.contextmanager
    def _profiling(self, server):
        if self.profiles is None:
            yield
            return
        self.profiles.mkdir(parents=True, exist_ok=True)
        path = self.profiles / f"{self.name}-{server.process.pid}.txt"
        flags = ["--format=raw", "--nonblocking", "--threads", f"--output={path}"]
        command = [py_spy(), "record", *flags, f"--pid={server.process.pid}"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as spy:
            try:
                yield
            finally:
                spy.send_signal(signal.SIGINT)
        require(path.exists(), "py-spy wrote no profile; it needs the right to trace a process")
        say(f"  its profile is in {path}")
