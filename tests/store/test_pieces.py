"""Large checkpoints, snapshots and entries go to Redis in pieces, and appear at once."""

import random

import pytest

from dogvane.errors import StoreUnavailable
from dogvane.store import models, pieces
from dogvane.store.address import parse_address
from dogvane.store.calls import Fenced
from dogvane.store.keys import keys_of
from dogvane.store.link import Link
from dogvane.store.tenure import Commit, Cursor, Tenure, load_checkpoint
from tests.support.api import Remote, block_of, essence, gaussians, ok
from tests.support.stores import private_redis

FIRST, SECOND = (random.Random(seed).randbytes(8 * pieces.PIECE_BYTES + 5) for seed in (1, 2))


@pytest.fixture
def node(start_redis):
    """It refuses any one argument that is much larger than a piece."""
    return start_redis("proto-max-bulk-len 1mb")


@pytest.fixture
async def tenure(node):
    link = Link(parse_address(node.url), 60)
    await link.open()
    await models.create(link, "m", models.Seed("g", 0, b"{}", FIRST, b"{}", "[]", "[]"), 1)
    yield await Tenure(link, "m", "first").claim("")
    await link.close()


def lifetimes(store, name="m"):
    """Of each value that is in pieces: −1 if it is kept."""
    return [store.ttl(key) for key in store.keys(f"dogvane:{{{name}}}:pieces:*")]


async def checkpoint(tenure):
    return (await load_checkpoint(tenure.link, "m")).model


async def test_each_value_is_kept_until_it_is_replaced_or_deleted(node, tenure):
    assert await checkpoint(tenure) == FIRST
    snapshots = [("tag", b"{}", FIRST), ("tag", b"{}", SECOND)]
    await tenure.commit(Commit(Cursor(), checkpoint=SECOND, snapshots=snapshots))
    assert await checkpoint(tenure) == SECOND
    assert await models.snapshot(tenure.link, "m", "tag") == FIRST
    assert lifetimes(node.redis) == [-1, -1]
    await models.delete_snapshot(tenure.link, "m", "tag")
    assert lifetimes(node.redis) == [-1]
    await models.delete(tenure.link, "m")
    assert lifetimes(node.redis) == []


async def test_the_pieces_of_a_writer_that_is_fenced_or_dies_never_show(node, tenure):
    await Tenure(tenure.link, "m", "second").claim((await models.versions(tenure.link, "m")).owner)
    with pytest.raises(Fenced):
        await tenure.commit(Commit(Cursor(), checkpoint=SECOND))
    assert lifetimes(node.redis) == [-1]
    await pieces.stage(tenure.link, "m", SECOND)
    kept, abandoned = sorted(lifetimes(node.redis))
    assert (kept, abandoned > 0) == (-1, True)
    assert await checkpoint(tenure) == FIRST


async def test_a_checkpoint_that_lacks_a_piece_replaces_nothing(node, tenure, monkeypatch):
    async def lossy(link, name, value, **options):
        reference = await stage(link, name, value, **options)
        node.redis.hdel(b"dogvane:{m}:" + reference, 1)
        return reference

    stage = pieces.stage
    monkeypatch.setattr(pieces, "stage", lossy)
    with pytest.raises(StoreUnavailable, match="lost pieces"):
        await tenure.commit(Commit(Cursor(), checkpoint=SECOND))
    assert await checkpoint(tenure) == FIRST


async def test_a_reader_that_is_overtaken_gets_the_new_checkpoint_whole(tenure, monkeypatch):
    async def overtaken(*arguments):
        monkeypatch.undo()
        await tenure.commit(Commit(Cursor(), checkpoint=SECOND))
        return await pieces.join(*arguments)

    monkeypatch.setattr(pieces, "join", overtaken)
    assert await checkpoint(tenure) == SECOND


async def test_a_full_redis_still_takes_a_checkpoint(node, tenure):
    node.redis.config_set("maxmemory", 1)
    await tenure.commit(Commit(Cursor(), checkpoint=SECOND))
    assert await checkpoint(tenure) == SECOND


async def test_a_large_checkpoint_of_format_1_is_read_in_place(node, tenure):
    node.redis.config_set("proto-max-bulk-len", 2 * len(SECOND))
    node.redis.set(keys_of("m").checkpoint, SECOND)
    node.redis.hset(keys_of("m").meta, "format", 1)
    assert await checkpoint(tenure) == SECOND


def test_a_large_model_is_rolled_back_exported_and_imported(server, model):
    first, second = (block_of(*gaussians(12, 40_000, seed)) for seed in (1, 2))
    assert len(first) > pieces.PIECE_BYTES
    before = model.learn(first)
    ok(model.post("/snapshots", {"tag": "early"}), 201)
    exported = server.http.get(model.path + "/export").content
    after = model.learn(second)
    assert ok(model.post("/snapshots/early/restore"), 200)["weights"] == before["weights"]
    copy = Remote(server, model.name + "-copy")
    for status in (201, 200):
        ok(server.http.put(copy.path + "/import", content=exported), status)
        assert essence(copy.learn(second)) == essence(after)
    server.http.delete(copy.path)
    with private_redis(server) as store:
        assert lifetimes(store, model.name)
        assert not lifetimes(store, copy.name)
