"""For sizing: samples that another program adds to the stream, one XADD each."""

import itertools
from functools import partial

import msgspec

from benchmarks.harness import data
from benchmarks.harness.figures import cost
from benchmarks.harness.load import flat_out
from benchmarks.harness.wire import Request, command, xadd_replies
from dogvane.store.keys import keys_of

_PIPELINE = 100


def run(bench):
    with bench.service() as service:
        (runs,) = bench.interleave(partial(_add, service, 32, bench.size(50_000, 20_000)), rounds=3)
    yield cost(f"Plain XADD, {_PIPELINE} in a pipeline", runs)


def _add(service, width, samples):
    values, labels = data.gaussians(40 * _PIPELINE, width)
    with service.models() as (model,):
        start = b"XADD", keys_of(model).samples.encode(), b"*"
        commands = [
            command(*start, b"features", msgspec.json.encode(row), b"label", b"%d" % label)
            for row, label in zip(values.tolist(), labels.tolist(), strict=True)
        ]
        pool = [
            Request(b"".join(commands[at : at + _PIPELINE]), model, _PIPELINE)
            for at in range(0, len(commands), _PIPELINE)
        ]
        requests = itertools.islice(itertools.cycle(pool), samples // _PIPELINE)
        path = service.server.socket_path
        load = partial(flat_out, path, requests, 4, reply=xadd_replies(_PIPELINE))
        return service.learn(load, values[0].tolist())
