"""Batches of real events from HTTP to learned, against Vowpal Wabbit; and CSV against JSON."""

from functools import partial

from benchmarks.harness import data, shop
from benchmarks.harness.figures import at_least, figure, rates
from benchmarks.peers import vowpal
from dogvane.samples.nested import flattened

_ROWS = 16 * data.BATCH_ROWS


def run(bench):
    flat, ragged = shop.flat(_ROWS), shop.ragged(_ROWS)
    with bench.service() as service:

        def ours(workload):
            service.warm(workload)
            return partial(service.ingest_anew, workload, seconds=2 * bench.seconds)

        def theirs(name, events):
            repeats, path = bench.size(20, 5), bench.directory / f"{name}.vw"
            path.write_text("".join(map(_line, *events)) * repeats)
            return lambda: service.settle() or vowpal.rate(_ROWS * repeats, f"--data={path}")

        as_json, peer, as_csv, nested, nested_peer = bench.interleave(
            ours(data.batches(*flat)),
            theirs("flat", flat),
            ours(data.tables(*flat)),
            ours(data.batches(*ragged)),
            theirs("ragged", ragged),
        )
    vw, most = "Vowpal Wabbit", at_least(0.7)
    for what, runs, against, others, target in [
        ("JSON batches of events", as_json, vw, peer, most),
        ("The same, nested, a tenth of the keys absent", nested, vw, nested_peer, most),
        ("The same as CSV", as_csv, "JSON", rates(as_json), at_least(1)),
    ]:
        yield figure(what, "samples/s", rates(runs), against, others, target=target)


def _line(event, label):
    flat = flattened(event)
    note = flat.pop("note", "")
    values = (f"{name}{'=' if isinstance(v, str) else ':'}{v}" for name, v in flat.items())
    return f"{2 * label - 1} | {' '.join(values)} |note {note}\n"
