"""A `dogvane` command in a process of its own, writing to a pipe or to a terminal."""

import contextlib
import os
import pty
import subprocess
import threading

from tests.support.servers import DOGVANE, clean_environment
from tests.support.waiting import eventually


class Running:
    """`shown` gathers stderr; on a terminal it gathers stdout too, and `type` answers."""

    def __init__(self, *arguments, terminal=False, **environment):
        self._ours, theirs = pty.openpty() if terminal else os.pipe()
        self.process = subprocess.Popen(
            [*DOGVANE, *map(str, arguments)],
            stdin=theirs if terminal else subprocess.DEVNULL,
            stdout=theirs if terminal else subprocess.PIPE,
            stderr=theirs,
            env=clean_environment(TERM="xterm", COLUMNS="100", LINES="40", **environment),
            text=True,
            start_new_session=True,
        )
        os.close(theirs)
        self._shown = b""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with self.process:
            self.process.kill()
        self._reader.join(10)
        os.close(self._ours)

    @property
    def shown(self):
        return self._shown.decode(errors="replace")

    def shows(self, text, seconds=200):
        eventually(lambda: text in self.shown or not self._reader.is_alive(), seconds)
        assert text in self.shown

    def type(self, text):
        os.write(self._ours, text.encode())

    def ends(self, seconds=200):
        """The exit status."""
        status = self.process.wait(seconds)
        self._reader.join(10)
        assert "Traceback" not in self.shown
        return status

    def _read(self):
        with contextlib.suppress(OSError):  # A terminal ends with EIO.
            while chunk := os.read(self._ours, 65536):
                self._shown += chunk
