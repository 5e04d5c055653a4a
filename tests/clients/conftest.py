import pytest

from dogvane_client import Client
from tests.clients.relay import Nobody, Relay, Reply


@pytest.fixture
def client(server):
    with Client(server.url) as client:
        yield client


@pytest.fixture
def relay(server):
    """A proxy in front of the real server."""
    with Relay(server.url) as relay:
        yield relay


@pytest.fixture
def stage():
    """A server that only follows its script."""
    with Relay(otherwise=Reply(500)) as relay:
        yield relay


@pytest.fixture
def nobody():
    with Nobody() as nobody:
        yield nobody
