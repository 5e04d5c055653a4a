"""Runs refits where predictions need not wait for them.

On large arrays, some steps of a refit hold Python's lock for tenths of a second, which would stop
the event loop. So a large job goes to a helper process, which runs this module. The helper reads
pickled jobs from its parent, and ends when it has been idle for a while or its parent is gone.
"""

import contextlib
import os
import pickle
import select
import subprocess
import sys
from dataclasses import replace
from typing import IO

from dogvane.cases.block import Block
from dogvane.cases.learner import RefitJob
from dogvane.formats.saved.models import pack_model
from dogvane.helpers import start_module

MOST_CASES_IN_THREAD = 8192
"""Their longest step takes a few milliseconds, which is not worth another process's memory."""
_IDLE_SECONDS = 300


class Refitter:
    """Use it from one thread only."""

    def __init__(self) -> None:
        self._helper: subprocess.Popen[bytes] | None = None

    def run(self, job: RefitJob) -> bytes:
        """The refitted model, packed. Raises ChildProcessError if the helper fails."""
        if sum(map(len, job.blocks)) <= MOST_CASES_IN_THREAD:
            return pack_model(job.run())
        if self._helper is not None:
            with contextlib.suppress(ChildProcessError):  # It may have ended for want of work.
                return self._ask(self._helper, job)
        self._helper = start_module(__name__, piped=True)
        return self._ask(self._helper, job)

    def _ask(self, helper: subprocess.Popen[bytes], job: RefitJob) -> bytes:
        assert helper.stdin is not None
        assert helper.stdout is not None
        try:
            _write_job(job, helper.stdin)
            packed: bytes = pickle.load(helper.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self._helper = None
            helper.kill()
            helper.communicate()
            raise ChildProcessError(
                f"the process that refits ended with status {helper.returncode}"
            ) from None
        return packed


def _write_job(job: RefitJob, pipe: IO[bytes]) -> None:
    """Block by block, since pickling holds Python's lock too."""
    pickle.dump(replace(job, blocks=[]), pipe)
    pickle.dump(len(job.blocks), pipe)
    for block in job.blocks:
        pickle.dump((block.content, block.columns, block.labels), pipe)
    pipe.flush()


def _read_job(pipe: IO[bytes]) -> RefitJob:
    job: RefitJob = pickle.load(pipe)
    for _ in range(pickle.load(pipe)):
        content, columns, labels = pickle.load(pipe)
        job.blocks.append(block := Block(content, columns, []))
        block.labels = labels
    return job


def _serve() -> None:
    # Replies get a descriptor of their own, so that nothing that a library prints is taken for one.
    replies = open(os.dup(sys.stdout.fileno()), "wb")  # noqa: SIM115
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    os.nice(10)
    with contextlib.suppress(EOFError, pickle.UnpicklingError, BrokenPipeError), replies:
        while select.select([sys.stdin], [], [], _IDLE_SECONDS)[0]:
            pickle.dump(pack_model(_read_job(sys.stdin.buffer).run()), replies)
            replies.flush()


if __name__ == "__main__":
    _serve()
