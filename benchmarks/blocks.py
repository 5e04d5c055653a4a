"""Packed blocks from HTTP to learned, against Redis alone and against River."""

import itertools
from functools import partial

from benchmarks.harness import data
from benchmarks.harness.checks import require
from benchmarks.harness.figures import at_least, figure, rates
from benchmarks.harness.load import flat_out
from benchmarks.harness.wire import Request, command, xadd_replies
from benchmarks.peers import river


def run(bench):
    values, labels = data.gaussians(bench.size(50_000, 10_000), 2)
    peer = partial(river.perceptron, data.by_name(values), labels.astype(bool).tolist())
    with bench.service() as service:
        for width in (2, 32):
            workload = data.blocks(width)
            ours, bare, *theirs = bench.interleave(
                partial(service.ingest_anew, workload, seconds=bench.seconds, rule="normalized"),
                partial(_bare_xadd, service, workload, bench.seconds),
                *[peer] * (width == 2),
            )
            what = f"Blocks, `normalized`, {width} features"
            mine = partial(figure, what, "samples/s", rates(ours))
            yield mine("bare XADD", rates(bare), target=at_least(0.6))
            if theirs:
                yield mine("River", theirs[0], target=at_least(10))


def _bare_xadd(service, workload, seconds):
    """Into the server's own Valkey. Trimming spares it the cost of ever more memory."""
    words = b"XADD bare MAXLEN 32 * data".split()
    requests = [Request(command(*words, body), "bare", workload.rows) for body in workload.bodies]
    service.settle()
    path, connections = service.server.socket_path, workload.connections
    done = flat_out(path, itertools.cycle(requests), connections, seconds, xadd_replies(1))
    added = service.redis.xinfo_stream("bare")["entries-added"]
    require(added * workload.rows == done.samples, "Redis has not stored every block")
    service.redis.delete("bare")
    return done
