"""How soon after its 202 a sample's state reaches a subscriber."""

import select
import time

from benchmarks.harness import data
from benchmarks.harness.audience import Audience
from benchmarks.harness.checks import require, require_learned
from benchmarks.harness.figures import at_most, figure, percentile
from benchmarks.harness.wire import connect, http_reply, receive

_POSTS_A_SECOND = 5
_MODELS = 10
"""Each gets its 5 posts a second in turn. One model would need minutes to give a p99."""


def run(bench):
    workload, posts, events = data.singles(32), [], []
    with bench.service() as service:
        models = [service.create() for _ in range(_MODELS)]
        service.ingest(workload, models, samples=10 * _MODELS)
        requests = workload.requests(*models)[: bench.size(1000, 150)]
        with Audience(service.port, models) as audience, connect(service.port) as connection:
            started = time.perf_counter()
            for number, request in enumerate(requests):
                due = started + (number + _MODELS) / (_POSTS_A_SECOND * _MODELS)
                time.sleep(max(0, due - time.perf_counter()))
                service.sent[request.model] += 1
                subscriber = audience.subscribers[number % _MODELS]
                post, event = _time(connection, request, subscriber, service.sent[request.model])
                posts.append(post * 1000)
                events.append(event * 1000)
        for model in models:
            require_learned(service.state(model), service.sent[model])
    yield figure(
        "From the 202 to a subscriber's event, p99",
        "ms",
        [percentile(events, 99)],
        "the POST's own p99",
        [percentile(posts, 99)],
        target=at_most(3),
        note=f"{len(posts):,} posts; medians {percentile(events, 50):.2f}"
        f" and {percentile(posts, 50):.2f} ms",
    )


def _time(connection, request, subscriber, version):
    """Seconds from sending to the 202, and from that to the event: 0 if the event came first."""
    sent_at, heard, answered_at, told_at = time.perf_counter(), b"", None, None
    connection.sendall(request.data)
    while answered_at is None or told_at is None:
        ready = select.select([connection, subscriber.connection], [], [], 5)[0]
        now = time.perf_counter()
        require(ready, f"no reply or no event came for sample {version} of {request.model}")
        if connection in ready:
            heard += receive(connection)
            answered_at = now if http_reply(heard) else None
        if subscriber.connection in ready:
            subscriber.read()
            if told_at is None and subscriber.version >= version:
                told_at = now
    return answered_at - sent_at, max(0, told_at - answered_at)
