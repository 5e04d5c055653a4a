"""What the history of two entities costs: samples, predictions, memory and a backtest."""

import time
from functools import partial

import msgspec
import numpy as np
import pandas as pd

from benchmarks.harness import commands, data
from benchmarks.harness.checks import require
from benchmarks.harness.figures import at_least, at_most, figure, rates
from benchmarks.harness.load import flat_out
from benchmarks.harness.wire import post
from benchmarks.peers import rolling

_DAY = 86_400
_PLAIN = {"time": "time", "default_label": 0}
_WITH = _PLAIN | {"entities": ["customer", "terminal"]}


def run(bench):
    table = payments(bench.size(280_000, 60_000))
    events = table[["time", "customer", "terminal", "amount"]].to_dict("records")
    rows = 16 * data.BATCH_ROWS
    batches = data.batches(events[:rows], table["label"][:rows].tolist())
    with bench.service() as service:
        service.warm(batches, **_WITH)
        learn = partial(service.ingest_anew, batches, seconds=2 * bench.seconds)
        batched = partial(_predicted, service, events[: bench.size(30_000, 10_000)], 1000, 4)
        single = partial(_predicted, service, events[: bench.size(1500, 500)], 1, 1)
        sides = [partial(one, **s) for one in (learn, batched, single) for s in (_WITH, _PLAIN)]
        found = bench.interleave(*sides, rounds=3)
        sizes = [_entities(service, size * bench.size(100_000, 10_000)) for size in (1, 10)]
    half, without = at_least(0.5), "without entities"
    for what, at in (
        ("Batches of card payments with two entities", 0),
        ("The same as predictions with ids", 2),
    ):
        yield figure(what, "rows/s", rates(found[at]), without, rates(found[at + 1]), target=half)
    ours, plain = (list(map(_cpu_us, runs)) for runs in found[4:])
    yield figure(
        "CPU for one prediction with an id", "µs", ours, without, plain, target=at_most(1.5)
    )
    (_, few_us), (each_bytes, many_us) = sizes
    yield figure("Redis's memory for an entity", "bytes", [each_bytes], target=at_most(300))
    what, tenth = "CPU for a new entity", "among a tenth as many"
    yield figure(what, "µs", [many_us], tenth, [few_us], target=at_most(1.1))
    table.to_csv(path := bench.directory / "payments.csv", index=False)
    ours, theirs = bench.interleave(partial(_backtest, path), partial(_by_hand, path), rounds=1)
    yield figure("`evaluate` of them", "s", ours, "pandas and LightGBM", theirs, target=at_most(1))


def payments(count):
    """120 days, in which some terminals are compromised for four weeks each."""
    random = np.random.default_rng(0)
    seconds = np.sort(random.integers(120 * _DAY, size=count))
    customers, terminals = random.integers(5000, size=count), random.integers(2500, size=count)
    since = seconds - random.uniform(0, 3000 * _DAY, 2500)[terminals]
    frauds = (since > 0) & (since < 28 * _DAY)
    delays = np.minimum(random.lognormal(np.log(5), 0.7, count), 29) * _DAY
    start = np.datetime64("2026-01-01T00:00:00")
    return pd.DataFrame(
        {
            "time": (start + seconds).astype(str),
            "customer": np.char.add("c", customers.astype(str)),
            "terminal": np.char.add("t", terminals.astype(str)),
            "amount": (
                random.uniform(5, 100, 5000)[customers] * random.gamma(4, 0.25, count)
            ).round(2),
            "label_time": np.where(frauds, (start + seconds + delays.astype(int)).astype(str), ""),
            "label": frauds.astype(int),
        }
    )


def _requests(model, route, items, a_request):
    parts = [items[at : at + a_request] for at in range(0, len(items), a_request)]
    return [post(model, route, msgspec.json.encode(part), len(part)) for part in parts]


def _predicted(service, events, a_request, connections, **settings):
    taught = [{"features": event, "label": int(n % 50 == 0)} for n, event in enumerate(events)]
    queries = [{"id": f"p{n}", "features": event} for n, event in enumerate(events)]
    with service.models(**settings) as (model,):
        flat_out(service.port, _requests(model, "samples?wait=true", taught[:2000], 2000), 1)
        requests = _requests(model, "predict", queries, a_request)
        made = service.measure(partial(flat_out, service.port, requests, connections))
        require(service.state(model)["pending"] == len(events), "not every prediction was kept")
    return made


def _entities(service, count):
    """The bytes and the CPU time of each of so many entities, with the most numbers."""
    numbers = dict.fromkeys("abcd", 1.5)
    samples = [{"features": {"card": n, **numbers}, "label": n % 2} for n in range(count)]
    with service.models(entities=["card"], ignore=["card"]) as (model,):
        requests = _requests(model, "samples", samples, 2000)
        made = service.learn(partial(flat_out, service.port, requests, 2), samples[0]["features"])
        key = f"dogvane:{{{model}}}:history:card"
        require(service.redis.hlen(key) == count, "not every entity has a history")
        return service.redis.memory_usage(key, samples=0) / count, _cpu_us(made)


def _cpu_us(run):
    return 1e6 * (run.server_cpu_seconds + run.redis_cpu_seconds) / run.samples


def _backtest(path):
    flags = "--time time --label-time label_time --entities customer,terminal --default-label 0"
    return commands.dogvane(
        "evaluate", path, *flags.split(), "--label-ttl-seconds", 30 * _DAY
    ).seconds


def _by_hand(path):
    started = time.perf_counter()
    rolling.backtest(path, ["customer", "terminal"], deadline_days=30)
    return time.perf_counter() - started
