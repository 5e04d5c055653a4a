"""A forest in the running service."""

from dogvane.formats.saved.models import import_model
from dogvane.samples.limits import Limits
from dogvane.samples.sample import batch_of_arrays
from tests.support.api import Remote, block_of, ok, owned
from tests.support.forests import quadrants
from tests.support.models import ask, assert_same, make
from tests.support.waiting import eventually


def test_a_replica_and_an_heir_have_the_bits_of_an_unbroken_run(start_redis, start_server, name):
    flags = "--redis-url", start_redis().url, "--lease-seconds", 2.5
    owner, other = (start_server(*flags, wait=False) for _ in range(2))
    for server in (owner, other):
        server.await_ready()
    (values, labels), unbroken = quadrants(3000), make(rule="forest")
    Remote(owner, name).create(rule="forest").learn(block_of(values[:1000], labels[:1000]))
    if name in owned(other):
        owner, other = other, owner
    unbroken.learn(batch_of_arrays(values[:1000], labels[:1000]))
    remote, row = Remote(other, name), [1, -1, 0, 0]
    eventually(lambda: remote.predict(row)["probability"] == ask(unbroken, row).probability)

    ok(remote.post("/samples", block_of(values[1000:2000], labels[1000:2000])))
    owner.kill()
    remote.learn_at_last(block_of(values[2000:], labels[2000:]), key="last")
    unbroken.learn(batch_of_arrays(values[1000:], labels[1000:]))
    assert_same(import_model(other.http.get(remote.path + "/export").content, Limits()), unbroken)
