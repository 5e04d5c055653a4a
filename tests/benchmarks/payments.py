"""Batches of real events from HTTP to learned, against Vowpal Wabbit; and CSV against JSON."""

import csv
import io
from dataclasses import replace
from functools import partial

from dogvane.samples.flattening import flattened
from tests.benchmarks.harness import data, shop
from tests.benchmarks.harness.figures import at_least, figure, rates
from tests.benchmarks.harness.wire import CSV
from tests.benchmarks.peers import vowpal

_ROWS = 16 * data.BATCH_ROWS
_WHAT = "{} of 1,000 events, HTTP to learned; `auto`, {}"
_FLAT = "12 numbers, 7 categories, an 8-word note"


def run(bench):
    flat, ragged = shop.flat(_ROWS), shop.ragged(_ROWS)
    with bench.service() as service:

        def ours(workload):
            # The first large body loads the scanner, or Arrow, which is no part of a steady load.
            service.ingest_anew(workload, samples=1)
            return partial(service.ingest_anew, workload, seconds=2 * bench.seconds)

        def theirs(name, events):
            repeats, path = bench.size(20, 5), bench.directory / f"{name}.vw"
            path.write_text("".join(map(_line, *events)) * repeats)
            return lambda: service.settle() or vowpal.rate(_ROWS * repeats, f"--data={path}")

        as_json, peer, as_csv, nested, nested_peer = bench.interleave(
            ours(data.batches(*flat)),
            theirs("flat", flat),
            ours(_tables(*flat)),
            ours(data.batches(*ragged)),
            theirs("ragged", ragged),
        )
    vw, half = "Vowpal Wabbit, from text", at_least(0.5)
    shape = "the same, nested and with a tenth of the keys absent"
    for what, runs, against, others, target in [
        (_WHAT.format("JSON batches", _FLAT), as_json, vw, peer, half),
        (_WHAT.format("JSON batches", shape), nested, vw, nested_peer, half),
        (
            _WHAT.format("CSV uploads", _FLAT),
            as_csv,
            "the same as JSON",
            rates(as_json),
            at_least(1),
        ),
    ]:
        yield figure(what, "samples/s", rates(runs), against, others, target=target)


def _line(event, label):
    flat = flattened(event)
    note = flat.pop("note", "")
    values = (f"{name}{'=' if isinstance(v, str) else ':'}{v}" for name, v in flat.items())
    return f"{2 * label - 1} | {' '.join(values)} |note {note}\n"


def _tables(events, labels):
    rows = [[*event.values(), label] for event, label in zip(events, labels, strict=True)]
    bodies = []
    for start in range(0, len(rows), data.BATCH_ROWS):
        text = io.StringIO()
        csv.writer(text).writerows([[*events[0], "label"], *rows[start : start + data.BATCH_ROWS]])
        bodies.append(text.getvalue().encode())
    return replace(data.batches(events, labels), bodies=bodies, media_type=CSV)
