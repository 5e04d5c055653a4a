"""The engine on arrays, with its metrics and drift detection, against scikit-learn and River."""

from functools import partial
from statistics import median

from benchmarks.harness import data, engine
from benchmarks.harness.figures import at_least, figure
from benchmarks.peers import river, scikit
from dogvane.model.model import warm_up


def run(bench):
    warm_up()
    for width, rows, least in [(2, 2_000_000, 3), (32, 500_000, 3), (256, 100_000, 2)]:
        yield _normalized(bench, width, bench.size(rows, rows // 4), least)
    yield _auto(bench, bench.size(500_000, 100_000))


def _normalized(bench, width, rows, least):
    values, labels = data.gaussians(rows, width)
    ours, *theirs = bench.interleave(
        partial(engine.rate, engine.in_blocks(values, labels), rows, rule="normalized"),
        *[partial(scikit.perceptron, values, labels, size) for size in (rows, 65_536)],
        rounds=7,
    )
    return figure(
        f"`normalized` kernel, {width} features",
        "samples/s",
        ours,
        "scikit-learn `Perceptron.partial_fit`",
        max(theirs, key=median),
        target=at_least(least),
    )


def _auto(bench, rows):
    values, labels = data.gaussians(rows, 32)
    few = rows // 25
    samples = list(zip(data.by_name(values[:few]), labels[:few].astype(bool).tolist(), strict=True))
    ours, theirs = bench.interleave(
        partial(engine.rate, engine.in_blocks(values, labels), rows),
        partial(river.scaled_logistic, samples, few),
    )
    against = "River `StandardScaler` and `LogisticRegression`"
    what = "`auto` kernel, 32 features"
    return figure(what, "samples/s", ours, against, theirs, target=at_least(50))
