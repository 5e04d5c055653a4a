"""What ten times the rows, or ten times the features, cost: in the engine and through HTTP."""

from functools import partial

from benchmarks.harness import data, engine
from benchmarks.harness.figures import at_most, figure
from dogvane.model.model import warm_up

_WIDTH = 32


def run(bench):
    warm_up()
    rows = bench.size(100_000, 20_000)
    shapes = _shapes(rows)
    batches = [(engine.in_blocks(*data.gaussians(*shape)), shape[0]) for shape in shapes]
    for rule in ("normalized", "auto"):
        sides = [partial(engine.rate, *one, rule=rule) for one in batches]
        yield from _figures(f"`{rule}` kernel", shapes, bench.interleave(*sides, rounds=7))

    def served(rows, width):
        return service.ingest_anew(data.blocks(width, "<f4"), samples=rows).rate

    shapes = _shapes(2 * rows)
    with bench.service() as service:
        found = bench.interleave(*[partial(served, *shape) for shape in shapes], rounds=3)
    yield from _figures("float32 blocks, HTTP to learned; `auto`", shapes, found)


def _shapes(rows):
    return [(rows, _WIDTH), (10 * rows, _WIDTH), (rows, 10 * _WIDTH)]


def _figures(what, shapes, rates):
    base, longer, wider = (
        [1000 * rows / rate for rate in some] for (rows, _), some in zip(shapes, rates, strict=True)
    )
    against = f"{shapes[0][0]:,} rows of {_WIDTH} features"
    for more, times in (("rows", longer), ("features", wider)):
        yield figure(
            f"{what}, ten times the {more}", "ms", times, against, base, target=at_most(11)
        )
