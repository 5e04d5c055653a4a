"""Sending ready requests over raw sockets: flat out for a rate, or at a steady pace for latency."""

import contextlib
import math
import selectors
import time
from collections import Counter
from dataclasses import dataclass
from selectors import EVENT_READ, EVENT_WRITE

from benchmarks.harness.checks import require
from benchmarks.harness.wire import PATIENCE_SECONDS, connect, http_reply, receive

_FULL_BACKLOG_PAUSE_SECONDS = 0.02


@dataclass
class Run:
    """One timed stretch of load. Only a dogvane server fills in the last three."""

    taken: Counter
    """Acknowledged samples, by model."""
    started: float
    seconds: float
    generator_cpu_seconds: float
    server_cpu_seconds: float = 0
    redis_cpu_seconds: float = 0
    redis_bytes: int = 0

    @property
    def samples(self):
        return self.taken.total()

    @property
    def rate(self):
        return self.samples / self.seconds


class _Line:
    """A connection with one request in flight."""

    __slots__ = ("connection", "heard", "request", "selector", "unsent")

    def __init__(self, connection, selector):
        self.connection, self.selector = connection, selector
        selector.register(connection, EVENT_READ, self)

    def begin(self, request):
        self.request, self.heard = request, b""
        sent = self.connection.send(request.data)
        if sent < len(request.data):
            self.unsent = memoryview(request.data)[sent:]
            self.selector.modify(self.connection, EVENT_WRITE, self)

    def send_more(self):
        self.unsent = self.unsent[self.connection.send(self.unsent) :]
        if not self.unsent:
            self.selector.modify(self.connection, EVENT_READ, self)


def flat_out(address, requests, connections, seconds=math.inf, reply=http_reply):
    """Keep every connection busy until the requests or the seconds run out."""
    requests, taken = iter(requests), Counter()
    with selectors.DefaultSelector() as selector, contextlib.ExitStack() as stack:
        lines = [_Line(stack.enter_context(connect(address)), selector) for _ in range(connections)]
        started, cpu_started, busy = time.perf_counter(), time.thread_time(), 0
        for line, request in zip(lines, requests, strict=False):
            line.begin(request)
            busy += 1
        while busy:
            ready = selector.select(PATIENCE_SECONDS)
            require(ready, f"no reply came in {PATIENCE_SECONDS} s")
            in_time = time.perf_counter() - started < seconds
            for key, events in ready:
                line = key.data
                if events & EVENT_WRITE:
                    line.send_more()
                    continue
                line.heard += receive(line.connection)
                if (accepted := reply(line.heard)) is None:
                    continue
                if accepted:
                    taken[line.request.model] += line.request.samples
                    following = next(requests, None) if in_time else None
                else:
                    time.sleep(_FULL_BACKLOG_PAUSE_SECONDS)
                    following = line.request
                if following is None:
                    busy -= 1
                else:
                    line.begin(following)
        cpu_seconds = time.thread_time() - cpu_started
        return Run(taken, started, time.perf_counter() - started, cpu_seconds)


def paced(port, requests, per_second):
    """The seconds that each small request took.

    A request leaves on time even if earlier ones are unanswered. Waiting for them would count a
    stall once, however many users it would have held up.
    """
    latencies, flying = [], {}
    with selectors.DefaultSelector() as selector, contextlib.ExitStack() as stack:

        def another():
            connection = stack.enter_context(connect(port))
            selector.register(connection, EVENT_READ)
            return connection

        def collect(seconds):
            ready = [key.fileobj for key, _ in selector.select(seconds)]
            now = time.perf_counter()
            for connection in ready:
                news = receive(connection)
                sent_at, heard = flying.pop(connection)
                heard += news
                if (accepted := http_reply(heard)) is None:
                    flying[connection] = sent_at, heard
                else:
                    require(accepted, "a paced request got a 429")
                    latencies.append(now - sent_at)
                    free.append(connection)
            return ready

        free = [another() for _ in range(16)]
        started = time.perf_counter()
        for number, request in enumerate(requests):
            while (left := started + number / per_second - time.perf_counter()) > 0:
                collect(left)
            connection = free.pop() if free else another()
            flying[connection] = time.perf_counter(), b""
            connection.sendall(request.data)
        while flying:
            require(collect(PATIENCE_SECONDS), f"no reply came in {PATIENCE_SECONDS} s")
    return latencies
