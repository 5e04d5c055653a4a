"""Five million distinct values of a category through the server, against a hundred."""

import itertools
from dataclasses import replace

import msgspec

from benchmarks.harness import data
from benchmarks.harness.checks import require
from benchmarks.harness.figures import at_least, at_most, figure, rates
from benchmarks.harness.load import flat_out
from benchmarks.harness.wire import JSON, post

_ROUNDS = 10
_MARK = b"@@@@@"
"""Replaced by the request's number, which is far quicker than encoding each body anew."""


def run(bench):
    rounds = max(2, bench.round_count(_ROUNDS))
    requests_a_round = bench.size(500, 150)
    with bench.service() as service:
        many, few = (_Stream(service, distinct, requests_a_round) for distinct in (True, False))
        outcomes, others = replace(bench, rounds=rounds).interleave(
            lambda: (many.send(), service.memory_mb()), few.send
        )
        runs, memory_mb = zip(*outcomes, strict=True)
        named = len(service.http.get(f"/v1/models/{many.model}/weights").json()["weights"])
    first = requests_a_round * data.BATCH_ROWS
    require(named < first, "the first round ended before the limit on features was reached")
    yield figure(
        f"{rounds * first:,} distinct values of a category, in JSON batches",
        "samples/s",
        rates(runs),
        "a hundred values",
        rates(others),
        target=at_least(0.5),
    )
    yield figure(
        "The server's memory, at its highest after any later round",
        "MB",
        [max(memory_mb[1:])],
        f"after the first {first:,} values",
        [memory_mb[0]],
        target=at_most(1.05),
        note="by round: " + ", ".join(f"{mb:.0f}" for mb in memory_mb),
    )


class _Stream:
    """Rows of a number and a category. Both kinds of stream have bodies of the same size."""

    def __init__(self, service, distinct, count):
        self.model = service.create()
        self._service, self._count = service, count
        self._numbers = itertools.count() if distinct else itertools.repeat(0)
        values, labels = data.gaussians(data.BATCH_ROWS, 1)
        samples = [
            {"features": {"x": x, "user": f"@@@@@-{row if distinct else row % 100:03}"}, "label": y}
            for row, ((x,), y) in enumerate(zip(values.tolist(), labels.tolist(), strict=True))
        ]
        self._body = msgspec.json.encode(samples)

    def send(self):
        numbers = itertools.islice(self._numbers, self._count)
        bodies = (self._body.replace(_MARK, b"%05d" % number) for number in numbers)
        requests = [post(self.model, "samples", body, data.BATCH_ROWS, JSON) for body in bodies]
        port = self._service.port
        return self._service.learn(lambda: flat_out(port, requests, 4), {"x": 0.0})
