import os

# As the command does. It must come before NumPy is imported.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import functools
import inspect
import itertools
import re
import secrets
import signal

import pytest

from tests.support.api import Remote
from tests.support.servers import Server
from tests.support.stores import Node, private_redis


def pytest_configure():
    # A shell's background job ignores SIGINT, and so would the commands that tests interrupt.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark as `server` each test that uses, directly or not, a fixture that starts a server."""
    # The tutorials take longest. If they came last, one worker would run on alone.
    items.sort(key=lambda item: item.path.name != "test_docs.py")
    for item in items:
        definitions = item._fixtureinfo.name2fixturedefs.values()
        if any(_starts_a_server(fixture.func) for found in definitions for fixture in found):
            item.add_marker("server")


@functools.cache
def _starts_a_server(fixture):
    return re.search(r"\b(Server|Node|chromium)\(", inspect.getsource(fixture)) is not None


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A server with a private Valkey, shared by the tests that do it no harm."""
    shared = Server(tmp_path_factory.mktemp("shared"))
    try:
        yield shared.start()
    finally:
        shared.stop()
    assert "Traceback" not in shared.log


@pytest.fixture
def name():
    return f"m-{secrets.token_hex(4)}"


@pytest.fixture
def start_server(tmp_path_factory):
    """Start a server of the test's own, with some flags."""
    started, numbers = [], itertools.count()

    def start(*flags, wait=True, env=None):
        started.append(Server(tmp_path_factory.mktemp(f"s{next(numbers)}-"), *flags, env=env))
        return started[-1].start(wait)

    yield start
    for one in started:
        one.stop()
    for one in started:
        assert "Traceback" not in one.log


@pytest.fixture
def start_redis(tmp_path_factory):
    """Start a Redis of the test's own, with some lines of configuration."""
    started = []

    def start(*lines, **options):
        started.append(Node(tmp_path_factory.mktemp("redis"), *lines, **options))
        return started[-1].start()

    yield start
    for node in started:
        node.kill()


@pytest.fixture
def model(server, name):
    """A model on the shared server, not yet created. Deleting it must leave no key behind."""
    remote = Remote(server, name)
    yield remote
    server.http.delete(remote.path)
    with private_redis(server) as store:
        assert set(store.keys(f"dogvane:{{{name}}}:*")) <= {
            f"dogvane:{{{name}}}:tombstone".encode()
        }
