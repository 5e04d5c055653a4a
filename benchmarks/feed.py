"""`dogvane feed` of a large CSV file, against River reading and learning it."""

import itertools
from functools import partial

from benchmarks.harness import data
from benchmarks.harness.commands import CsvFile
from benchmarks.harness.figures import at_least, at_most, figure
from benchmarks.peers import river

_WIDTH = 8
_ROUNDS = 3


def run(bench):
    rows = bench.size(2_000_000, 200_000)
    long, short = (CsvFile(bench.directory, count, _WIDTH) for count in (rows, rows // 10))
    wide = CsvFile(bench.directory, short.rows, 10 * _WIDTH)
    # River needs so long that it reads the file once, a part of it in each round.
    share = rows // bench.round_count(_ROUNDS)
    with bench.service() as service, open(long.path, newline="") as file:
        samples = river.read_csv(file, data.names(_WIDTH))
        longs, shorts, wides, theirs = bench.interleave(
            *[partial(one.feed, service) for one in (long, short, wide)],
            lambda: river.scaled_logistic(itertools.islice(samples, share), share),
            rounds=_ROUNDS,
        )
    yield figure(
        f"`dogvane feed` of a CSV file of {rows:,} rows; `auto`, {_WIDTH} features",
        "samples/s",
        [rows / seconds for seconds in _seconds(longs)],
        "River, reading and learning the same file",
        theirs,
        target=at_least(10),
    )
    base = f"{short.rows:,} rows of {_WIDTH} features"
    for more, runs in (("rows", longs), ("features", wides)):
        what = f"`feed`, time for ten times the {more}"
        yield figure(what, "s", _seconds(runs), base, _seconds(shorts), target=at_most(11))
    large, small = ([one.peak_mb for one in runs] for runs in (longs, shorts))
    what = "`feed`, peak memory for ten times the rows"
    yield figure(what, "MB", large, base, small, target=at_most(1.1))


def _seconds(runs):
    return [one.seconds for one in runs]
