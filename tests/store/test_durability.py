"""A store that can lose what it acknowledges is refused, at start and later, unless accepted."""

import asyncio
import contextlib
import re

import pytest

from dogvane.errors import InvalidInput, StoreUnavailable
from dogvane.store.address import parse_address
from dogvane.store.link import Link
from tests.support.api import Remote, Subscription, block_of, gaussians, ok, refused, series
from tests.support.stores import Sentinels
from tests.support.waiting import eventually

BLOCK = block_of(*gaussians(1000))
STOCK = ["appendonly no", "appendfsync everysec", "aof-load-truncated yes"]
NO_CONFIG = "user default on nopass ~* &* +@all -config"


@contextlib.asynccontextmanager
async def opened(url, **options):
    link = Link(parse_address(url), 30, **options)
    try:
        await link.open()
        yield link
    finally:
        await link.close()


async def refusal(url):
    with pytest.raises(InvalidInput, match="--accept-loss") as caught:
        async with opened(url):
            pass
    return str(caught.value)


def config_lines(message):
    return re.findall(r"^    ([a-z].*)", message, re.MULTILINE)


async def write(link):
    await link.call("dogvane:k", ("INCR", "dogvane:k"), purpose="durable")


@pytest.mark.parametrize(
    ("unsafe", "safe"),
    [
        ("appendonly no", "appendonly yes"),
        ("appendfsync everysec", "appendfsync always"),
        ("no-appendfsync-on-rewrite yes", "no-appendfsync-on-rewrite no"),
        ("aof-load-truncated yes", "aof-load-truncated no"),
        ("maxmemory-policy volatile-lru", "maxmemory-policy noeviction"),
    ],
)
async def test_each_unsafe_setting_is_refused_with_its_own_line(start_redis, unsafe, safe):
    assert config_lines(await refusal(start_redis(unsafe).url)) == [safe]


async def test_the_printed_command_and_the_printed_lines_each_mend_a_stock_redis(start_redis):
    node = start_redis(*STOCK)
    message = await refusal(node.url)
    node.redis.execute_command(*re.search(r"CONFIG SET .*", message)[0].split())
    for mended in (node, start_redis(*STOCK, *config_lines(message))):
        async with opened(mended.url) as link:
            await write(link)
        assert mended.redis.get("dogvane:k") == b"1"


async def test_without_config_a_store_is_judged_by_info(start_redis, caplog):
    node = start_redis(NO_CONFIG, *STOCK, "maxmemory-policy allkeys-lru")
    lines = config_lines(await refusal(node.url))
    assert lines == ["appendonly yes", "maxmemory-policy noeviction"]
    async with opened(start_redis(NO_CONFIG, "appendfsync everysec").url) as link:
        await write(link)
    assert "does not show its settings; it needs appendfsync always" in caplog.text


async def test_a_denied_command_is_not_asked_again_every_second(start_redis):
    node = start_redis(NO_CONFIG)
    async with opened(node.url) as link:
        for _ in range(3):
            await link.node(0).inspect()
    assert node.redis.info("errorstats")["errorstat_NOPERM"]["count"] == 1


async def test_not_one_write_is_acknowledged_by_a_redis_that_restarted_unsafe(start_redis):
    node = start_redis()
    async with opened(node.url) as link:
        await write(link)
        node.kill()  # The event loop stands still meanwhile, so no inspection sees the restart.
        with open(node.directory / "server.conf", "a") as settings:
            settings.write("appendfsync no\n")
        node.start()
        await asyncio.sleep(0.01)
        with pytest.raises(StoreUnavailable, match="CONFIG SET appendfsync always"):
            await write(link)
        assert node.redis.get("dogvane:k") == b"1"


@pytest.mark.slow
async def test_an_unsafe_replica_is_refused_before_it_is_promoted(tmp_path):
    with contextlib.closing(Sentinels(tmp_path)) as group:
        group.start()
        replica = group.stores[1]
        replica.redis.config_set("appendfsync", "no")
        assert f"127.0.0.1:{replica.port} can lose" in await refusal(group.url)


def test_writes_stop_while_the_store_is_unsafe_and_predictions_go_on(start_server, start_redis):
    node = start_redis()
    server = start_server("--redis-url", node.url)
    model = Remote(server, "m")
    assert "unsafe_store" not in model.learn(BLOCK)["warning_codes"]
    node.redis.config_set("appendfsync", "everysec")
    eventually(lambda: "writes are refused" in server.log)
    assert "CONFIG SET appendfsync always" in refused(model.post("/samples", BLOCK), 503)
    assert model.predict([1, 2])["version"] == 1000
    assert "unsafe_store" in model.get()["warning_codes"]
    found = series(server)
    assert found["dogvane_store_unsafe", ("setting", "appendfsync")] == 1
    assert found["dogvane_accept_loss",] == 0
    node.redis.config_set("appendfsync", "always")
    assert model.learn_at_last(BLOCK, key="k")["samples"] == 2000
    assert "unsafe_store" not in model.get()["warning_codes"]
    assert not [key for key in series(server) if key[0] == "dogvane_store_unsafe"]


def test_accepted_loss_shows_in_the_log_in_every_state_and_in_metrics(start_server, start_redis):
    server = start_server("--redis-url", start_redis(*STOCK).url, "--accept-loss")
    assert "can lose acknowledged samples, as it has appendonly no" in server.log
    model = Remote(server, "m")
    states = [ok(server.http.put(model.path, json={}), 201), model.learn(BLOCK), model.get()]
    with Subscription(server, "m") as subscription:
        states += eventually(lambda: subscription.of("state"))
    for state in states:
        assert state["warning_codes"].count("unsafe_store") == 1
        assert "--accept-loss" in state["warnings"][-1]
    found = series(server)
    assert found["dogvane_accept_loss",] == 1
    assert found["dogvane_store_unsafe", ("setting", "appendonly")] == 1
