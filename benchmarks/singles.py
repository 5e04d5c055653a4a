"""One sample or one prediction a request, against a handler that only parses it."""

import itertools
from functools import partial

from benchmarks.harness import data
from benchmarks.harness.bare_http import bare_server
from benchmarks.harness.figures import at_least, figure, rates
from benchmarks.harness.load import flat_out


def run(bench):
    samples, queries = data.singles(32), data.singles(32, labelled=False)
    with bench.service() as service, bare_server() as bare_port:
        model = service.create()
        for what, workload, side in [
            ("sample", samples, partial(service.ingest, samples, [model], seconds=bench.seconds)),
            ("prediction", queries, partial(service.predict, queries, model, bench.seconds)),
        ]:
            requests = itertools.cycle(workload.requests(model))
            ours, bare = bench.interleave(
                side, partial(flat_out, bare_port, requests, workload.connections, bench.seconds)
            )
            generator = max(one.generator_cpu_seconds / one.seconds for one in bare)
            yield figure(
                f"One {what} a request",
                "requests/s",
                rates(ours),
                "bare aiohttp",
                rates(bare),
                target=at_least(0.7),
                note=f"generator: {generator:.0%} of a core",
            )
