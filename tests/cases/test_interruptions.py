"""Cases through a full store, a pause, a loss, and an import that is cut off."""

import contextlib
import time

import pytest

from dogvane.store.keys import keys_of
from tests.support.api import PAPER, Remote, gaussians, ok, refused, samples_of
from tests.support.labelling import case, change, hold, label, refit
from tests.support.proxy import LossyProxy
from tests.support.servers import Server
from tests.support.stores import Node
from tests.support.waiting import NEVER, eventually

pytestmark = pytest.mark.slow

_FLAGS = ("--max-pending-bytes", 1_000_000, "--checkpoint-seconds", NEVER, "--lease-seconds", 2)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A server, its Redis, and the relay between them."""
    directory = tmp_path_factory.mktemp("interrupted")
    with contextlib.ExitStack() as stack:
        stack.callback((node := Node(directory).start()).kill)
        proxy = stack.enter_context(contextlib.closing(LossyProxy(node.port)))
        server = Server(directory, "--redis-url", f"redis://127.0.0.1:{proxy.port}", *_FLAGS)
        stack.callback(server.start().stop)
        yield server, node.redis, proxy
    assert "Traceback" not in server.log


def backed_up(model):
    """The backup of a model with a base, plain samples and three blocks of labelled cases."""
    values, labels = gaussians(2500)
    model.create(**PAPER, refit="auto").learn(samples_of(values[2400:], labels[2400:]))
    hold(model, values[:2300].tolist())
    label(model, [{"id": f"p{n}", "label": int(labels[n])} for n in range(2300)])
    model.learn(samples_of(values[2300:2400], labels[2300:2400]))
    change(model, refit="never")
    refit(model)
    return model.http.get(model.path + "/export").content


def await_store(model):
    eventually(lambda: model.http.get(model.path).is_success)


@pytest.mark.parametrize("step", [b"k samples 0", b"case_bytes"], ids=["samples", "cases"])
def test_an_import_that_is_cut_off_says_so_and_its_repeat_is_whole(site, name, step):
    server, _, proxy = site
    model, copy = Remote(server, name), Remote(server, name + "-copy")
    backup = backed_up(model)

    def send():
        return server.http.put(
            copy.path + "/import", content=backup, headers={"Idempotency-Key": "k"}
        )

    proxy.drop_reply_to(step)
    refused(send(), 503)
    await_store(copy)
    eventually(lambda: "import_unfinished" in copy.get()["warning_codes"])
    assert "import_unfinished" not in ok(send(), 200)["warning_codes"]
    for one in (model, copy):
        label(one, [{"id": f"p{n}", "label": None} for n in (5, 2200)])
    assert refit(copy)["weights"] == refit(model)["weights"]


def test_a_case_that_comes_during_an_import_has_nothing_learned_twice(site, name):
    server, _, proxy = site
    model, copy = Remote(server, name), Remote(server, name + "-copy")
    options = {"content": backed_up(model), "headers": {"Idempotency-Key": "early"}}
    proxy.drop_reply_to(b'early"')
    refused(server.http.put(copy.path + "/import", **options), 503)
    await_store(copy)
    hold(copy, [[1, 1]], prefix="live")
    assert ok(server.http.put(copy.path + "/import", **options), 200)["labels"]["kept"] == 2301
    assert refit(copy)["weights"] == model.get()["weights"]


def test_a_backup_has_the_samples_that_came_after_a_paused_models_checkpoint(site, name):
    model = Remote(site[0], name).create(**PAPER, paused=True)
    case(model, hold(model, [[1, 2]])[0]["id"])
    ok(model.post("/samples", samples_of(*gaussians(5))))
    assert len(model.get("/export")["cases"]["backlog"]) == 1


def test_deadlines_stand_still_while_a_full_store_refuses_labels(site, name):
    server, store, _ = site
    hold(model := Remote(server, name).create(default_label=0, label_ttl_seconds=2), [[1, 2]])
    store.config_set("maxmemory", 1)
    try:
        refused(model.post("/labels", {"id": "p0", "label": 1}), 503)
        time.sleep(2.3)
    finally:
        store.config_set("maxmemory", 0)
    reply = label(model, {"id": "p0", "label": 1})
    assert (reply["accepted"], reply["corrected"]) == (1, [])


def test_labels_with_features_cannot_fill_the_store_of_a_paused_model(site, name):
    model = Remote(site[0], name).create(paused=True)

    def send(number):
        features = {"note": "word " * 40_000}
        return model.post("/labels", {"id": number, "features": features, "label": 1}, wait="true")

    for number in range(4):
        ok(send(number))
    assert "--max-pending-bytes" in refused(send(4), 429)
    assert (model.get()["held"], model.get()["unstored"]) == (4, 0)


def test_cases_and_labels_whose_entries_were_lost_can_be_sent_again(site, name):
    server, store, _ = site
    model, rows = Remote(server, name).create(**PAPER), gaussians(3000)[0].tolist()
    labels = [{"id": id_, "label": 1} for id_ in ("kept0", "p7")]
    case(model, hold(model, [[1, 2]], prefix="kept")[0]["id"])
    hold(model, rows)
    label(model, labels)
    server.kill()
    store.xtrim(model.stream, 0, approximate=False)
    server.start()
    eventually(lambda: store.hget(keys_of(name).case_index, "records") == b"1", seconds=60)
    assert label(model, labels)["unknown"] == ["p7"]
    hold(model, rows)
    state = label(model, labels)["state"]
    assert (state["samples"], state["pending"], state["rejected"]) == (2, 2999, 1)
