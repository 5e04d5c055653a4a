"""Real `dogvane serve` processes on loopback."""

import os
import random
import signal
import socket
import ssl
import subprocess
import sys

import httpx

from tests.support.waiting import eventually

DOGVANE = [sys.executable, "-m", "dogvane"]
PLAIN_HTTP = {"trust_env": False, "verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}
"""Spares each client the loading of every authority's certificate."""
_handed_out = set()


def free_port():
    """A port below the range that the system gives to outgoing connections, so it stays free."""
    while True:
        port = random.SystemRandom().randrange(11000, 32000)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        if port not in _handed_out:
            _handed_out.add(port)
            return port


def clean_environment(**more):
    return {k: v for k, v in os.environ.items() if not k.startswith("DOGVANE_")} | more


class Server:
    """It keeps its port and its data across `stop` or `kill`, and `start`."""

    program = DOGVANE

    def __init__(self, directory, *flags, env=None):
        self.directory = directory
        self.flags = [str(flag) for flag in flags]
        self.env = env or {}
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=60, **PLAIN_HTTP)
        self.data_dir = directory / "data"
        self.process = None
        directory.mkdir(parents=True, exist_ok=True)

    @property
    def log(self):
        return (self.directory / "serve.log").read_text()

    @property
    def socket_path(self):
        """Of the private Valkey."""
        return str(self.data_dir / "valkey.sock")

    def start(self, wait=True):
        with open(self.directory / "serve.log", "a") as log:
            self._log_start = log.tell()
            self.process = subprocess.Popen(
                [
                    *self.program,
                    "serve",
                    f"--port={self.port}",
                    f"--data-dir={self.data_dir}",
                    *self.flags,
                ],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=clean_environment(**self.env),
            )
        return self.await_ready() if wait else self

    def await_ready(self):
        def ready():
            assert self.process.poll() is None, f"the server exited:\n{self.log}"
            return (
                b"INFO ready at" in (self.directory / "serve.log").read_bytes()[self._log_start :]
            )

        # A first start compiles the kernels, and may install Valkey.
        eventually(ready, seconds=220)
        return self

    def stop(self):
        """SIGTERM. Gives the exit status."""
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGCONT)
            self.process.terminate()
        try:
            return self.process.wait(20)
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)
