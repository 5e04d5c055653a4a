"""What the Python clients do when the network or the server fails them."""

import gc
import inspect
import os
import sys
import time

import pytest

import dogvane_client as dc
from dogvane import errors as server_errors
from tests.clients.relay import FORWARD, LOSE_REPLY, Relay, Reply, answer, events, refusal
from tests.support.api import essence, gaussians

SAMPLE = {"features": [1.0], "label": 1}
STORED = answer({"accepted": 1, "position": "1-0"}, 202)


def state(version, generation="a", **more):
    return "state", {"generation": generation, "version": version, **more}


def test_both_clients_have_the_same_methods_and_arguments():
    def methods(kind):
        found = inspect.getmembers(kind, inspect.isfunction)
        return {n: list(inspect.signature(m).parameters) for n, m in found if n[0] != "_"}

    assert methods(dc.Client) == methods(dc.AsyncClient)
    assert methods(dc.Client)["restore"] == ["self", "name", "tag"]


def test_a_sent_body_is_let_go_without_a_collection(connect, stage):
    stage.script = [refusal(429, "backlog_full", retry_after=0), STORED, STORED]
    sender, body = connect(stage.url), bytes(100_000)
    holders = sys.getrefcount(body)
    gc.disable()
    try:
        sender.send("m", body, "text/csv")
        sender.send("m", b"next", "text/csv")
        assert sys.getrefcount(body) == holders
    finally:
        gc.enable()


def test_samples_whose_replies_are_lost_are_learned_once(connect, relay, client, name):
    X, y = gaussians(500)
    relay.script = [LOSE_REPLY, FORWARD, LOSE_REPLY, LOSE_REPLY, FORWARD] * 2 + [LOSE_REPLY]
    receipt = connect(relay.url).feed(name, X, y, batch_size=100, wait=True)
    assert (receipt["accepted"], len(relay.seen)) == (500, 12)
    unbroken = client.feed(f"{name}-b", X, y, wait=True)
    assert essence(receipt["state"]) == essence(unbroken["state"])


def test_every_other_write_is_applied_once_when_its_reply_is_lost(connect, relay, name):
    client = connect(relay.url)
    relay.script = [LOSE_REPLY, FORWARD] * 20
    client.create(name)
    assert client.patch(name, window=50)["version"] == 1
    assert client.predict(name, [1.0], id="a")["stored"]
    receipt = client.label(name, [("a", 1)], wait=True)
    assert (receipt["accepted"], receipt["duplicate"]) == (1, [])
    taken = client.snapshot(name, "one")
    assert client.restore(name, "one")["version"] == client.state(name)["version"]
    assert client.snapshots(name) == [taken]
    client.delete_snapshot(name, "one")
    client.import_(name, client.export(name))
    client.delete(name)
    relay.script.clear()
    with pytest.raises(dc.NotFound):
        client.delete(name)


def test_a_refusal_that_may_pass_is_retried_under_one_key(connect, stage):
    stage.script = [refusal(429, "backlog_full"), Reply(502, b"<html>"), STORED]
    noticed = []
    client = connect(stage.url, on_retry=lambda error, count: noticed.append((error.code, count)))
    assert client.feed("m", SAMPLE) == {"accepted": 1, "position": "1-0"}
    assert noticed == [("backlog_full", 1), ("unavailable", 2)]
    assert len({(seen.headers["Idempotency-Key"], seen.body) for seen in stage.seen}) == 1


def test_retry_after_is_obeyed(connect, stage):
    stage.script = [refusal(503, "store_unavailable", retry_after=0.3), STORED]
    began = time.monotonic()
    connect(stage.url).feed("m", SAMPLE)
    assert time.monotonic() - began >= 0.3


def test_a_wait_beyond_the_budget_is_not_begun(connect, stage):
    stage.script = [refusal(429, "backlog_full", retry_after=3600)]
    with pytest.raises(dc.BacklogFull) as caught:
        connect(stage.url).feed("m", SAMPLE)
    assert (caught.value.status, caught.value.retry_after_seconds) == (429, 3600)


def test_when_the_budget_is_spent_the_error_says_what_was_stored(connect, stage):
    stage.script, stage.otherwise = [STORED, STORED], refusal(503, "store_unavailable")
    with pytest.raises(dc.StoreUnavailable) as caught:
        connect(stage.url, retry_seconds=0.1).feed("m", [SAMPLE] * 5, batch_size=1)
    assert caught.value.accepted == 2
    assert len(stage.seen) > 3


def test_a_server_that_is_not_there_does_not_get_the_long_budget(connect, nobody):
    client = connect(nobody.url, retry_seconds=3600, connect_seconds=0.05)
    with pytest.raises(dc.Unreachable, match=f"{nobody.url}: the connection was refused"):
        client.feed("m", SAMPLE)
    assert not client.alive()


def test_a_first_write_that_may_have_arrived_gets_the_long_budget(connect, stage):
    stage.script = [LOSE_REPLY, LOSE_REPLY, STORED]
    assert connect(stage.url, connect_seconds=0).feed("m", SAMPLE)["accepted"] == 1


def test_a_silent_server_times_out(connect, nobody):
    nobody.listen()
    with pytest.raises(dc.Unreachable, match="did not answer in time"):
        connect(nobody.url, timeout_seconds=0.05, retry_seconds=0).state("m")


def test_the_next_replica_is_tried_and_kept(connect, nobody, stage):
    stage.otherwise = STORED
    with Relay(otherwise=refusal(503, "unavailable")) as draining:
        client = connect([nobody.url, draining.url, stage.url], retry_seconds=0)
        assert client.feed("m", [SAMPLE] * 3, batch_size=1)["accepted"] == 3
    assert (len(draining.seen), client.url) == (1, stage.url)


def test_a_wait_is_renewed_until_the_samples_are_learned(connect, stage):
    stage.script = [STORED, STORED, answer({"accepted": 1, "position": "1-0", "state": "here"})]
    assert connect(stage.url).feed("m", SAMPLE, wait=True)["state"] == "here"
    assert len({seen.headers["Idempotency-Key"] for seen in stage.seen}) == 1


def test_the_notes_of_all_batches_are_given_once_each(connect, stage):
    replies = [{"notes": ["a"]}, {}, {"notes": ["a", "b"]}]
    stage.script = [answer({"accepted": 1, "position": "1-0"} | one, 202) for one in replies]
    assert connect(stage.url).feed("m", [SAMPLE] * 3, batch_size=1)["notes"] == ["a", "b"]


def test_a_wait_that_runs_out_says_that_the_samples_are_stored(connect, stage):
    stage.otherwise = STORED
    with pytest.raises(dc.NotLearnedYet) as caught:
        connect(stage.url, wait_seconds=0).feed("m", [SAMPLE] * 2, batch_size=1, wait=True)
    assert caught.value.accepted == 2


@pytest.mark.parametrize("reply", [Reply(200, b"<html>"), Reply(404, b"nope"), Reply(500)])
def test_a_stranger_is_not_taken_for_dogvane(connect, stage, reply):
    stage.script = [reply]
    with pytest.raises(dc.UnexpectedReply, match=stage.url):
        connect(stage.url).state("m")
    assert len(stage.seen) == 1


def test_every_error_of_the_server_has_a_class_of_its_name():
    for name, kind in vars(server_errors).items():
        if isinstance(kind, type) and issubclass(kind, server_errors.DogvaneError):
            assert getattr(dc, name).code == kind.code


def test_watching_resumes_with_no_alarm_twice_and_no_version_falling(connect, stage):
    alarm = "drift", {"number": 1}
    stage.script = [
        events(state(5), alarm),
        refusal(503, "unavailable"),
        events(state(4), alarm, ("novelty", {}), state(9)),
        events(state(0, "b"), alarm, ("deleted", {})),
    ]
    seen = list(connect(stage.url).watch("m"))
    assert seen == [state(5), alarm, state(9), state(0, "b"), alarm, ("deleted", None)]
    assert [s.headers["Last-Event-ID"] for s in stage.seen] == [None, "5", "5", "9"]


def test_watching_ends_if_the_model_was_deleted_in_an_outage(connect, stage):
    awkward = state(1, names=["line\u2028end", "next\x85line"])
    cut = events(awkward, state(2))
    stage.script = [cut._replace(body=cut.body[:-9]), refusal(404, "not_found")]
    assert list(connect(stage.url).watch("m")) == [awkward, ("deleted", None)]


def test_watching_gives_up_only_if_told_to(connect, stage):
    stage.script, stage.otherwise = [events(state(1))], LOSE_REPLY
    with pytest.raises(dc.Unreachable):
        list(connect(stage.url).watch("m", retry_seconds=0.1))


@pytest.mark.parametrize("tag", ["..", ".", ""])
def test_a_tag_cannot_climb_to_its_model(stage, tag):
    with dc.Client(stage.url) as client, pytest.raises(dc.InvalidInput):
        client.delete_snapshot("m", tag)
    assert stage.seen == []


@pytest.mark.parametrize(
    "url", ["ftp://localhost", "http://", "http://localhost:x", "localhost:99999"]
)
def test_a_bad_url_is_refused_at_once(url):
    with pytest.raises(dc.InvalidInput, match="must look like"):
        dc.Client(url)


def test_secrets_stay_out_of_messages(nobody):
    with pytest.raises(dc.InvalidInput) as caught:
        dc.Client(nobody.url, "hunter2\r\nX: y")
    assert "hunter2" not in str(caught.value)
    client = dc.Client(nobody.url.replace("//", "//me:hunter2@"), "hunter2", retry_seconds=0)
    with client, pytest.raises(dc.Unreachable) as caught:
        client.models()
    assert "hunter2" not in f"{caught.value} {client!r}"


def test_the_environment_gives_the_defaults_but_no_proxy_to_loopback(stage, nobody, monkeypatch):
    monkeypatch.setenv("DOGVANE_URL", stage.url + "/behind/")
    monkeypatch.setenv("DOGVANE_TOKEN", "secret\n")
    monkeypatch.setenv("HTTP_PROXY", nobody.url)
    stage.script = [answer({"models": [1], "next": "a b"}), answer({"models": [2], "next": None})]
    with dc.Client() as client:
        assert client.models() == [1, 2]
    assert stage.seen[1].path == "/behind/v1/models?limit=1000&after=a+b"
    assert stage.seen[1].headers["Authorization"] == "Bearer secret"


@pytest.fixture
def proxies(monkeypatch):
    for variable in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(variable)
    monkeypatch.setitem(sys.modules, "socksio", None)
    return lambda **variables: [monkeypatch.setenv(*pair) for pair in variables.items()]


@pytest.mark.parametrize("kind", [dc.Client, dc.AsyncClient])
@pytest.mark.parametrize(
    ("scheme", "message"),
    [("socks5", r"httpx\[socks\]"), ("socks", "socks5h://"), ("socks4", "socks5h://")],
)
def test_a_proxy_that_cannot_be_used_is_named(proxies, nobody, kind, scheme, message):
    proxies(all_proxy=nobody.url.replace("http://", f"{scheme}://me:hunter2@"))
    with pytest.raises(dc.InvalidInput, match=f"ALL_PROXY.*{message}.*NO_PROXY") as caught:
        kind("dogvane.invalid")
    assert "hunter2" not in str(caught.value)
    proxies(NO_PROXY="::1,.invalid")
    assert kind("dogvane.invalid").url == "http://dogvane.invalid"


def test_a_socks_proxy_that_is_not_needed_is_not_opened(proxies, stage, nobody):
    proxies(ALL_PROXY=nobody.url.replace("http", "socks5"), HTTP_PROXY=stage.url)
    stage.script = [answer({"name": "m"})]
    with dc.Client("dogvane.invalid:8421") as client:
        assert client.state("m") == {"name": "m"}
    assert stage.seen[0].path == "http://dogvane.invalid:8421/v1/models/m"
