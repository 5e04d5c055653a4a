"""The live path: the server's CPU for a prediction with an id, and for its late label."""

import json
from functools import partial

import psutil

from benchmarks.harness import shop
from benchmarks.harness.bare_http import bare_server
from benchmarks.harness.checks import require
from benchmarks.harness.figures import at_most, figure
from benchmarks.harness.load import flat_out
from benchmarks.harness.wire import post
from tests.support.api import Remote
from tests.support.waiting import eventually

_EVENTS, _TAUGHT = 8000, 4000
_ONE_IN = 25
"""So few of the positive labels are kept, for a rare class."""


def run(bench):
    singles, many = bench.size(6000, 1000), bench.size(100_000, 5000)
    with bench.service() as service, bare_server() as bare_port:
        alone, linked, bare = bench.interleave(
            partial(_life, service, singles, 1),
            partial(_life, service, singles, 1, entities=["merchant", "device"]),
            partial(_bare, bare_port, singles),
            rounds=3,
        )
        rare, even = bench.interleave(
            partial(_life, service, many, 1000),
            partial(_life, service, many, 1000, one_in=1),
            rounds=3,
        )
    predicted = [one["predict"] for one in alone]
    for what, runs, against, others, most in [
        ("One prediction with an id a request", predicted, "bare aiohttp", bare, 1.4),
        ("The same with two entities", [one["predict"] for one in linked], "bare aiohttp", bare, 2),
        (
            "One late label a request",
            [one["labels"] for one in alone],
            "predicting",
            predicted,
            1.5,
        ),
    ]:
        yield figure(what, "µs", runs, against, others, target=at_most(most))
    for what, lives in [
        ("Predictions with ids, 1,000 a request, 2% positive", rare),
        ("The same, half positive, so that many are flagged and explained", even),
    ]:
        runs, others = ([one[route] for one in lives] for route in ("predict", "samples"))
        yield figure(what, "µs", runs, "as samples", others, target=at_most(2))
    runs, others = ([one[step] for one in even] for step in ("kept samples", "samples"))
    yield figure("JSON batches of events, on a model with cases", "µs", runs, "without", others)


def _bodies(count, one_in):
    """What is sent in each step of a model's life. A step's last word is its route."""
    events, labels = shop.flat(_EVENTS)
    rows = [(f"order-{n}", events[n % _EVENTS], labels[n % _EVENTS]) for n in range(count)]
    rows = [(id_, event, label * (n % one_in == 0)) for n, (id_, event, label) in enumerate(rows)]
    samples = [{"features": event, "label": label} for _, event, label in rows]
    return {
        "samples": samples,
        "predict": [{"id": id_, "features": event} for id_, event, _ in rows],
        "labels": [{"id": id_, "label": label} for id_, _, label in rows],
        "kept samples": samples,
    }


def _requests(model, route, items, size):
    parts = (items[at : at + size] if size > 1 else items[at] for at in range(0, len(items), size))
    return [post(model, route, json.dumps(part).encode(), size) for part in parts]


def _life(service, count, size, one_in=_ONE_IN, **settings):
    """By step, the microseconds that a row costs the server until its owner has taken it in."""
    spent = {}
    with service.models(**settings) as (name,):
        model = Remote(service.server, name)
        model.learn(_bodies(_TAUGHT, one_in)["samples"])
        for step, items in _bodies(count, one_in).items():
            requests = _requests(name, step.split()[-1], items, size)
            run = service.measure(partial(_until_taken, service, model, requests, size))
            spent[step] = 1e6 * run.server_cpu_seconds / count
        state = model.get()
        require(state["labels"]["kept"] >= count, "not every prediction was kept")
        require(state["samples"] == _TAUGHT + 3 * count, "not every label was learned once")
    return spent


def _until_taken(service, model, requests, size):
    run = flat_out(service.port, requests, 64 if size == 1 else 4)
    eventually(lambda: not model.get()["backlog"])
    return run


def _bare(port, count):
    (server,) = (one for one in psutil.Process().children() if one.cmdline()[-1] == str(port))
    requests = _requests("bare", "predict", _bodies(count, 1)["predict"], 1)
    before = sum(server.cpu_times()[:2])
    flat_out(port, requests, 64)
    return 1e6 * (sum(server.cpu_times()[:2]) - before) / count
