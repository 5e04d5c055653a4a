"""`dogvane serve` with two hooks for a storm: it notes the entries that it reads, and can be held
in the middle of a refit. Both work through files in the directory that STORM_DIRECTORY names.

Checkpoints trim the stream, so nobody but an owner is sure to see every entry.
"""

import contextlib
import os
import pickle
import sys
import time
from pathlib import Path

from dogvane.cases.service.refitter import Refitter
from dogvane.cli import main
from dogvane.owner.session import Session
from tests.support.servers import Server

RECORDED_MODEL = "cases"
_ROOT = Path(__file__).parents[2]


class Observer:
    def __init__(self, directory):
        self._directory = directory
        self._hold = directory / "hold-refits"

    def server(self, name, *flags):
        paths = os.pathsep.join(filter(None, [str(_ROOT), os.environ.get("PYTHONPATH")]))
        env = {"STORM_DIRECTORY": str(self._directory), "PYTHONPATH": paths}
        server = Server(self._directory / name, *flags, env=env)
        server.program = [sys.executable, "-m", __name__]
        return server

    def hold_refits(self):
        self._hold.touch()

    def release_refits(self):
        self._hold.unlink()
        for mark in self._directory.glob("*.refitting"):
            mark.unlink()

    def is_held_in_refit(self, server):
        return (self._directory / f"{server.process.pid}.refitting").exists()

    def entries(self):
        """Each entry once, in the order in which it was first read, however often it was again.

        A label that overtook paused samples comes a second time, under another mark.
        """
        pages, first = [], {}
        for path in self._directory.glob("*.entries"):
            # A kill may have cut the last page short. It was not applied, so it was read again.
            with path.open("rb") as file, contextlib.suppress(EOFError, pickle.UnpicklingError):
                while True:
                    pages.append(pickle.load(file))
        for _, page in sorted(pages, key=lambda timed: timed[0]):
            for entry in page:
                first.setdefault((entry.position, entry.fields.get(b"pause")), entry)
        return list(first.values())

    def install(self):
        """In the server's own process."""
        read, refit, own = Session._entries, Refitter.run, self._directory / str(os.getpid())

        async def read_and_note(session, *arguments):
            page = await read(session, *arguments)
            if session._tenure.name == RECORDED_MODEL:
                with own.with_suffix(".entries").open("ab") as file:
                    pickle.dump((time.monotonic(), page), file)
            return page

        def refit_and_wait(refitter, job):
            refitted = refit(refitter, job)
            if self._hold.exists():
                own.with_suffix(".refitting").touch()
            while self._hold.exists():
                time.sleep(0.02)
            return refitted

        Session._entries, Refitter.run = read_and_note, refit_and_wait


if __name__ == "__main__":
    Observer(Path(os.environ["STORM_DIRECTORY"])).install()
    main()
