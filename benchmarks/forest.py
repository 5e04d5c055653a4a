"""The rule `forest` against River's forests: accuracy, speed, pauses and memory.

`make bench` runs it on made data. For the tables of docs/background/forest.md:

    python -m benchmarks.forest PATH...     files, or the CSV files of a folder
    python -m benchmarks.forest --bundled   streams that River and scikit-learn ship or make
"""

import itertools
import json
import time
from functools import partial
from statistics import mean
from typing import NamedTuple

import click
import numpy as np
import sklearn.datasets
from river import forest

from benchmarks import accuracy
from benchmarks.harness import data
from benchmarks.harness.aside import aside
from benchmarks.harness.figures import at_least, at_most, figure, percentile
from benchmarks.harness.load import flat_out, paced
from benchmarks.harness.wire import MSGPACK, post
from dogvane.formats.saved.models import pack_model
from dogvane.model.model import Model, warm_up
from dogvane.samples.rows import rows_of
from dogvane.samples.sample import batch_of_arrays
from dogvane.settings import Settings

_WIDEST_FOR_RIVER = 256
_BLOCK_ROWS = 5000


class Trial(NamedTuple):
    percent: float
    rate: float
    """Rows for a second of this thread's CPU time."""


def ours(stream, rule="forest"):
    """From the dictionaries that River gets, so the time includes reading them."""
    started = time.thread_time()
    score = accuracy.dogvane(stream, rule)
    return Trial(100 * score.accuracy, len(stream.rows) / (time.thread_time() - started))


def _river(learner, stream):
    """Both forests need every feature as a number in every row, which rules out text."""
    rows = [numbers | flags for numbers, flags in accuracy.for_peers(stream)]
    zeros = dict.fromkeys((name for row in rows for name in row), 0.0)
    if len(zeros) > _WIDEST_FOR_RIVER:
        return None
    rows, model = [zeros | row for row in rows], learner(seed=0)
    right, started = 0, time.thread_time()
    for row, label in zip(rows, stream.labels, strict=True):
        right += model.predict_one(row) == label
        model.learn_one(row, label)
    return Trial(100 * right / len(rows), len(rows) / (time.thread_time() - started))


arf, amf = partial(_river, forest.ARFClassifier), partial(_river, forest.AMFClassifier)


def _clusters(rows):
    """Ten numbers, and two classes that no line separates."""
    return sklearn.datasets.make_classification(
        rows, 10, n_informative=6, n_clusters_per_class=4, flip_y=0.1, random_state=0
    )


def run(bench):
    warm_up("forest")
    values, labels = _clusters(bench.size(19_000, 1500))
    stream = accuracy.Stream(data.by_name(values), labels.tolist(), {})
    own, *peers = bench.interleave(*(partial(side, stream) for side in (ours, arf, amf)), rounds=2)
    for name, trials in zip(("ARFClassifier", "AMFClassifier"), peers, strict=True):
        for what, unit, field, least in (("Accuracy", "%", 0, 1), ("Speed", "samples/s", 1, 8)):
            found, theirs = ([trial[field] for trial in side] for side in (own, trials))
            yield figure(what, unit, found, f"River `{name}`", theirs, target=at_least(least))
    yield from _over_time(bench.size(40_000, 17_000))
    yield from _in_a_server(bench)


def _over_time(rows):
    """Ten times as many rows as fill the window, learned a hundred at a time."""
    whole, model = batch_of_arrays(*_clusters(10 * rows)), Model(Settings(rule="forest"))
    pauses, sizes = [], []
    for start in range(0, len(whole), 100):
        block, started = rows_of(whole, start, start + 100), time.thread_time()
        model.learn(block)
        pauses.append(1000 * (time.thread_time() - started))
        if start + 100 in (rows, len(whole)):
            sizes.append([len(pack_model(model)) / 1e6])
    note = f"median {percentile(pauses, 50):.1f} ms, longest {max(pauses):.1f} ms"
    what = "p99 to learn 100 samples"
    yield figure(what, "ms", [percentile(pauses, 99)], target=at_most(10), note=note)
    what = f"Checkpoint after {len(whole):,} samples"
    yield figure(what, "MB", sizes[1], f"after {rows:,}", sizes[0], target=at_most(1.2))


def _in_a_server(bench):
    """The forest learns flat out, so it refits some hundreds of trees a second."""
    values, labels = _clusters(16 * _BLOCK_ROWS)
    parts = zip(np.split(values, 16), np.split(labels.astype(np.uint8), 16), strict=True)
    bodies, row = [data.block(*part) for part in parts], values[0].tolist()
    with bench.service() as service:
        model, other = service.create(rule="forest"), service.create()
        feed = [post(model, "samples?wait=true", body, _BLOCK_ROWS, MSGPACK) for body in bodies]
        flat_out(service.port, [*feed[:4], post(other, "samples", bodies[0], 1, MSGPACK)], 1)
        query, sample = (
            json.dumps({"features": row} | more).encode() for more in ({}, {"label": 1})
        )
        probes = {
            "`/predict` of the forest": (post(model, "predict", query, 1), 500),
            "`/predict` of another model": (post(other, "predict", query, 1), 500),
            "another model's sample, until learned": (
                post(other, "samples?wait=true", sample, 1),
                100,
            ),
        }

        def probe():
            return [
                paced(service.port, [request] * bench.size(3 * rate, rate), rate)
                for request, rate in probes.values()
            ]

        def flood(pipe):
            pipe.send("flooding")
            until_told = itertools.takewhile(lambda _: not pipe.poll(), itertools.cycle(feed))
            return flat_out(service.port, until_told, 2)

        flat_out(service.port, [request for request, _ in probes.values()] * 5, 1)
        idle = probe()
        with aside(flood) as finish:
            busy, flooded = probe(), finish()
    for what, *sides in zip(probes, busy, idle, strict=True):
        found, without = ([1000 * percentile(seconds, 99)] for seconds in sides)
        note = f"longest {1000 * max(sides[0]):.0f} ms; {flooded.rate:,.0f} samples/s"
        yield figure(f"p99 of {what}, while it learns", "ms", found, "idle", without, note=note)


@click.command()
@accuracy.stream_options
@click.option(
    "--best",
    type=click.File(),
    help="A JSON object of accuracies in percent, by file name, measured with other learners.",
)
def main(best, **chosen):
    """Compare `forest` with `auto` and River's forests on the files in PATHS."""
    others = json.load(best) if best else {}
    sides = {"`forest`": ours, "`auto`": partial(ours, rule="auto"), "ARF": arf, "AMF": amf}
    percents, rates = {}, {}
    for rule in ("forest", "auto"):
        warm_up(rule)
    for name, stream in accuracy.streams(**chosen):
        ours(stream._replace(rows=stream.rows[:100], labels=stream.labels[:100]))  # It may compile.
        trials = {side: trial(stream) for side, trial in sides.items()}
        percents[name] = {side: trial and trial.percent for side, trial in trials.items()}
        rates[name] = {side: trial and trial.rate for side, trial in trials.items()}
        if others:
            percents[name]["Best other"] = others.get(name)
    click.echo(accuracy.table("Accuracy, %", percents, lambda value: f"{value:.1f}", max))
    click.echo(accuracy.table("Rows a second", rates, lambda value: f"{value:,.0f}", max))
    leads = [
        row["`forest`"] - max(row.get(peer) or 0 for peer in ("ARF", "AMF", "Best other"))
        for row in percents.values()
    ]
    click.echo(f"Lead over each best peer: mean {mean(leads):+.2f}, least {min(leads):+.2f}")


if __name__ == "__main__":
    main()
