"""Work in a process of its own, so that it shares no interpreter lock with what is being timed."""

import contextlib
import multiprocessing

from benchmarks.harness.checks import Unsound, require
from benchmarks.harness.wire import PATIENCE_SECONDS


@contextlib.contextmanager
def aside(work):
    """Run `work(pipe)` until it sends a first word, and give a function that ends it.

    That function sends its argument down the pipe, and gives what `work` returns. The process is
    forked, so `work` has the prepared requests without copying them.
    """
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()

    def child():
        ours.close()
        try:
            theirs.send(work(theirs))
        except Exception as error:
            with contextlib.suppress(OSError):
                theirs.send(Unsound(f"in the background: {error!r}"))

    def answer():
        require(ours.poll(PATIENCE_SECONDS), "the work in the background does not answer")
        if isinstance(word := ours.recv(), Unsound):
            raise word
        return word

    def finish(word=None):
        with contextlib.suppress(BrokenPipeError):  # It has failed, and its answer says why.
            ours.send(word)
        return answer()

    process = context.Process(target=child)
    process.start()
    theirs.close()
    try:
        answer()
        yield finish
    finally:
        process.kill()
        process.join()
        ours.close()
