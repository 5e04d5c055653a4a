"""Starting a server: on its private Valkey, on an outside Redis, and where it must refuse."""

import re
import subprocess
import time

import psutil
import pytest
import trustme
from click.testing import CliRunner

from dogvane.cli import cli
from tests.support.api import Remote, Subscription, block_of, essence, gaussians, ok
from tests.support.servers import DOGVANE, Server, clean_environment, free_port
from tests.support.stores import connect, private_redis
from tests.support.waiting import eventually

BLOCK = block_of(*gaussians(1000))


def failure(*flags, **env):
    """The last line with which `serve` gives up."""
    command = [*DOGVANE, "serve", "--port=0", *map(str, flags)]
    result = subprocess.run(
        command, capture_output=True, text=True, env=clean_environment(**env), timeout=120
    )
    assert (result.returncode, result.stdout) == (1, "")
    assert "Traceback" not in result.stderr
    return result.stderr.splitlines()[-1]


def family(server):
    return psutil.Process(server.process.pid).children(recursive=True)


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_sigterm_with_subscribers_is_a_clean_exit_and_the_data_is_there_again(start_server):
    server = start_server()
    model, children = Remote(server, "m"), family(server)
    before = model.learn(BLOCK)
    with private_redis(server) as store:
        assert store.config_get("appendfsync") == {"appendfsync": "always"}
    with Subscription(server, "m") as subscription:
        eventually(subscription.versions)
        server.process.terminate()
        assert server.process.wait(20) == 0
    eventually(lambda: all(map(gone, children)))
    server.start()
    assert essence(model.get()) == essence(before)
    assert model.predict([1, 0])["version"] == 1000


def test_sigkill_leaves_no_valkey_behind_and_loses_nothing(start_server):
    server = start_server()
    model, children = Remote(server, "m"), family(server)
    ok(model.post("/samples", BLOCK), 202)
    server.kill()
    eventually(lambda: all(map(gone, children)))
    (log,) = server.data_dir.glob("appendonlydir/*.incr.aof")
    with open(log, "ab") as torn:
        torn.write(b"*3\r\n$4\r\nHS" + bytes(100_000))
    server.start()
    whole = Remote(server, "whole")
    whole.learn(BLOCK)
    assert essence(model.learn(BLOCK)) == essence(whole.learn(BLOCK))


def test_the_private_valkey_is_restarted_if_it_dies(start_server):
    port = free_port()
    server = start_server("--redis-port", port)
    model = Remote(server, "m")
    model.learn(BLOCK)
    psutil.Process(connect(port=port).info()["process_id"]).kill()
    eventually(lambda: model.post("/samples", BLOCK, key="k").status_code == 202)
    assert model.learn(BLOCK, key="k")["samples"] == 2000


@pytest.mark.slow
def test_a_deep_data_directory_works(tmp_path):
    server = Server(tmp_path / ("deep " * 30)).start()
    try:
        assert Remote(server, "m").learn(BLOCK)["samples"] == 1000
    finally:
        server.stop()


def test_a_directory_or_a_port_in_use_is_refused(server, tmp_path):
    assert "another dogvane" in failure("--data-dir", server.data_dir)
    assert "in use" in failure("--data-dir", tmp_path, "--port", server.port)
    assert "Valkey did not start" in failure("--data-dir", tmp_path, "--redis-port", server.port)


@pytest.mark.slow
def test_a_directory_from_a_newer_release_is_left_alone(tmp_path):
    (tmp_path / "format").write_text("2\n")
    assert "newer" in failure("--data-dir", tmp_path)
    assert not (tmp_path / "appendonlydir").exists()


@pytest.mark.slow
def test_no_download_says_what_to_install(tmp_path):
    nothing = {"PATH": "", "XDG_CACHE_HOME": str(tmp_path), "HOME": str(tmp_path)}
    assert "install valkey-server" in failure(
        "--data-dir", tmp_path, DOGVANE_NO_DOWNLOAD="1", **nothing
    )


def test_a_redis_that_can_lose_samples_is_refused(start_redis):
    node = start_redis("appendfsync everysec", "maxmemory-policy allkeys-lru")
    assert "--accept-loss" in failure("--redis-url", node.url)
    assert not node.redis.keys()


def test_an_acl_user_needs_only_dogvanes_keys_and_channels(start_server, start_redis):
    node = start_redis("user learner on >pw ~dogvane:* &dogvane:* +@all -@dangerous")
    server = start_server("--redis-url", node.url.replace("//", "//learner:pw@"))
    assert Remote(server, "m").learn(BLOCK)["samples"] == 1000
    assert "does not show its settings" in server.log


def test_a_command_that_the_acl_denies_is_named(start_server, start_redis):
    node = start_redis("user learner on >pw ~dogvane:* &dogvane:* +@all -xadd")
    server = start_server("--redis-url", node.url.replace("//", "//learner:pw@"))
    refusal = ok(Remote(server, "m").post("/samples", BLOCK), 503)["error"]["message"]
    assert re.search("'xadd'|can't run this command", refusal)  # Redis 7.0 does not say which.


@pytest.mark.parametrize(
    "flags",
    [
        ("--lease-seconds", "nan"),
        ("--max-classes", 256),
        ("--token-file", "no-such-file"),
        ("--tls-key", "no-such-file", "--tls-cert", __file__),
        ("--data-dir", __file__),
        ("--allow-origin", "app.example"),
        ("--allow-host", "https://app.example"),
    ],
    ids=lambda flags: flags[0],
)
def test_a_flag_that_cannot_work_is_wrong_usage(flags, tmp_path):
    arguments = ("serve", "--port", 0, "--data-dir", tmp_path, *flags)
    result = CliRunner().invoke(cli, list(map(str, arguments)))
    assert result.exit_code == 2
    assert flags[0] in result.stderr.splitlines()[-1]


def test_a_server_waits_for_redis_and_then_gives_up(start_server, start_redis):
    node = start_redis()
    node.kill()
    assert "cannot be reached" in failure("--redis-url", node.url, "--redis-wait-seconds", 0.1)
    server = start_server("--redis-url", node.url, wait=False)
    eventually(lambda: "cannot be reached" in server.log)
    assert ok(server.http.get("/readyz"), 503) == {"status": "starting", "store": "down"}
    node.start()
    ok(server.await_ready().http.get("/readyz"), 200)


@pytest.fixture
def tls(tmp_path):
    """Lines for a Redis that speaks TLS on a second port, that port, and the authority's file."""
    authority, port = trustme.CA(), free_port()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "pem")
    files = [f"tls-{kind}-file {tmp_path / 'pem'}" for kind in ("cert", "key")]
    lines = [f"tls-port {port}", *files, f"tls-ca-cert-file {tmp_path / 'ca.pem'}"]
    return [*lines, "tls-auth-clients no"], port, tmp_path / "ca.pem"


@pytest.mark.parametrize("scheme", ["rediss", "rediss+cluster"])
def test_tls_and_a_password_work_and_the_password_is_in_no_log(
    start_server, start_redis, tls, scheme
):
    lines, port, authority = tls
    if clustered := "cluster" in scheme:
        lines += ["cluster-enabled yes", "tls-cluster yes", f"cluster-port {free_port()}"]
    node = start_redis(*lines, password="se/cret")
    if clustered:
        node.redis.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        eventually(lambda: b"state:ok" in node.redis.execute_command("CLUSTER", "INFO"))
    url = f"{scheme}://:se%2Fcret@127.0.0.1:{port}?ssl_ca_certs={authority}"
    server = start_server("--redis-url", url)
    assert Remote(server, "m").learn(BLOCK)["samples"] == 1000
    wrong = failure("--redis-url", url.replace("cret", "cret2"))
    untrusted = failure("--redis-url", url.partition("?")[0], "--redis-wait-seconds", 0.1)
    assert "password" in wrong
    assert "certificate" in untrusted
    assert "cret" not in server.log + wrong + untrusted
    if clustered:
        assert "redis+cluster://" in failure("--redis-url", url.replace("+cluster", ""))


def test_a_sample_after_a_long_silence_is_learned_and_nothing_is_logged(start_server):
    server = start_server()
    model = Remote(server, "m").create()
    log = server.log
    with Subscription(server, "m") as subscription:
        time.sleep(15)  # The silence is the input: it outlasts every timeout and heartbeat.
        assert model.learn(BLOCK, timeout=5)["samples"] == 1000
        eventually(lambda: subscription.versions() == [0, 1000])
    assert server.log == log
