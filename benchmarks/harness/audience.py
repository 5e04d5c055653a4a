"""Subscribers to models' events, which read all that they are sent and parse only its version."""

import contextlib
import re
import selectors
import time

from benchmarks.harness.aside import aside
from benchmarks.harness.checks import require
from benchmarks.harness.wire import connect, receive

_STATE = re.compile(rb"event: state\nid: (\d+)\n")
_LONGEST_MARK = 40
_SILENCE_SECONDS = 20


class Subscriber:
    def __init__(self, port, model):
        self.model, self.version, self.states, self._tail = model, -1, 0, b""
        self.connection = connect(port)
        request = f"GET /v1/models/{model}/events HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n"
        self.connection.sendall(request.encode())

    def read(self):
        data = self._tail + receive(self.connection)
        self._tail = data[-_LONGEST_MARK:]
        for version in map(int, _STATE.findall(data)):
            self.states += version > self.version
            self.version = version


class Audience(contextlib.ExitStack):
    """One subscriber for each entry of `models`. All have had their first state on entering."""

    def __init__(self, port, models):
        super().__init__()
        self._port, self._models = port, models

    def __enter__(self):
        self.selector = self.enter_context(selectors.DefaultSelector())
        self.subscribers = [Subscriber(self._port, model) for model in self._models]
        for one in self.subscribers:
            self.selector.register(self.enter_context(one.connection), selectors.EVENT_READ, one)
        self.hear(dict.fromkeys(self._models, 0))
        return self

    def read(self, seconds):
        for key, _ in self.selector.select(seconds):
            key.data.read()

    def hear(self, versions):
        """Read until every subscriber has been told of its model's version."""
        deadline = time.monotonic() + _SILENCE_SECONDS
        for one in self.subscribers:
            while one.version < versions[one.model]:
                require(time.monotonic() < deadline, f"a subscriber to {one.model} fell behind")
                self.read(0.1)


@contextlib.contextmanager
def watched(service, models):
    """An audience in another process. On leaving, each must have heard of the last sample.

    Gives a list, which then holds the number of states that each subscriber got.
    """

    def watch(pipe):
        with Audience(service.port, models) as audience:
            pipe.send("listening")
            while not pipe.poll():
                audience.read(0.1)
                # Being woken for each event would cost the server's cores more than reading them.
                time.sleep(0.01)
            audience.hear(pipe.recv())
            return [one.states for one in audience.subscribers]

    states = []
    with aside(watch) as finish:
        yield states
        states += finish(service.sent)
