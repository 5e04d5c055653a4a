import pytest

from dogvane_client import Client
from tests.clients.relay import Nobody, Relay, Reply
from tests.support.servers import Server


@pytest.fixture
def client(server):
    with Client(server.url) as client:
        yield client


@pytest.fixture(scope="session")
def own(tmp_path_factory):
    """A server that a test may kill, if it starts it again."""
    own = Server(tmp_path_factory.mktemp("killable"))
    try:
        yield own.start()
    finally:
        own.stop()
    assert "Traceback" not in own.log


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
