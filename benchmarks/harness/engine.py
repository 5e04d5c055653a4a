"""dogvane's engine with no server, timed as the single-threaded peers are."""

import time

import msgspec

from benchmarks.harness.checks import require_learned
from benchmarks.harness.data import BLOCK_BYTES
from dogvane.model.model import Model
from dogvane.model.settings_checks import parse_settings
from dogvane.samples.limits import Limits
from dogvane.samples.rows import rows_of
from dogvane.samples.sample import batch_of_arrays


def in_blocks(values, labels):
    """As batches of the size in which the server gets them. Their numbers are checked here."""
    whole, rows = batch_of_arrays(values, labels), BLOCK_BYTES // values[0].nbytes
    return [rows_of(whole, start, start + rows) for start in range(0, len(values), rows)]


def rate(batches, count, **settings):
    """Samples for a second of this thread's CPU time, on a new model, up to its report."""
    model = Model(parse_settings(settings, Limits()))
    started = time.thread_time()
    for batch in batches:
        model.learn(batch)
    report = model.report()
    seconds = time.thread_time() - started
    require_learned(msgspec.to_builtins(report), count)
    return count / seconds
