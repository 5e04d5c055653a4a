"""Finding the models that need attention, and getting to them."""

import os
import re
import subprocess

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.page.browsing import MARKUP
from tests.support.api import PAPER, Remote, ok
from tests.support.labelling import hold, label
from tests.support.servers import DOGVANE
from tests.support.stores import private_redis
from tests.support.waiting import eventually

LONG_NAME = f"{MARKUP}_{'a_very_long_name_' * 8}end"
PHONE = {"width": 320, "height": 640}


def stop_sending_a_feature(model):
    values = np.random.default_rng(0).normal(size=(3000, 2)).tolist()
    model.learn([{"features": {"x": x, LONG_NAME: y}, "label": x + y > 0} for x, y in values])
    ok(model.post("/predict", [{"features": {"x": x}} for x, _ in values]))
    return eventually(lambda: model.get("/inputs")["alarms"])


def test_a_feature_that_stops_coming_is_named_in_full_beside_the_way_to_accept_it(visit, model):
    stop_sending_a_feature(model)
    page = visit(model.page_url, viewport=PHONE)
    notice = page.locator("#notices .alarm")
    expect(notice).to_contain_text(f"'{LONG_NAME}' is missing from 100%")
    expect(page.locator("#drift")).to_have_text("Needs attention")
    expect(page.locator("#input-rows tr").first).to_contain_text(re.compile("100.0%.*missing"))
    expect(page.locator("#input-count")).to_have_text(re.compile(r"^the last 1\d\d predictions$"))
    expect(page.locator("main img")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    _, *words = notice.locator("code").inner_text().split()
    subprocess.run([*DOGVANE, *words], check=True, capture_output=True, env=os.environ)
    expect(page.locator("#notices")).to_be_empty()


@pytest.mark.slow
def test_the_filter_has_the_models_that_the_command_lists(start_server, visit):
    server = start_server()
    Remote(server, "Zed").create(**PAPER, paused=True)
    stop_sending_a_feature(Remote(server, "m10"))
    lossy = Remote(server, "m2").create(**PAPER)
    position = lossy.learn({"features": [1, 2], "label": 1})["position"]
    with private_redis(server) as store, store.pipeline() as atomic:
        atomic.xadd(lossy.stream, {"label": 1}, id=f"{position.partition('-')[0]}-999")
        atomic.xtrim(lossy.stream, maxlen=0, approximate=False).execute()
    quiet = Remote(server, "quiet").create(**PAPER, default_label=0, label_ttl_seconds=1)
    turns = iter(range(10_000))

    def is_silent_after_a_turn():
        turn = next(turns)
        hold(quiet, [[1, 2]] * 20, prefix=f"{turn}-")
        if turn < 60:
            label(quiet, [{"id": f"{turn}-{n}", "label": 1} for n in range(5)])
        return turn >= 60 and quiet.get()["labels"]["silent"]

    eventually(is_silent_after_a_turn, seconds=60, interval=0.04)
    page = visit(f"{server.url}/#/quiet")
    names = page.locator("#model-list .name")
    expect(names).to_have_text(["m2", "m10", "quiet", "Zed"])
    expect(page.locator("#model-list .flag")).to_have_text(
        ["data lost", "input alarm", "labels silent", "paused"]
    )
    expect(page.locator("#labels-flag")).to_have_text("silent")
    page.get_by_label("Needs attention (3)").check()
    command = [*DOGVANE, "models", "--attention", "--url", server.url]
    table = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    expect(names).to_have_text([line.split()[0] for line in table.splitlines()[1:]])


@pytest.mark.parametrize("address", ["/nobody", "/no%20such", "nobody", "/..", f"/{MARKUP}", "/%"])
def test_a_link_to_a_model_that_does_not_exist_says_so(show, server, model, address):
    page = show(model.create(**PAPER))
    page.tolerated.append("status of 404")
    page.goto(f"{server.url}/#{address}")
    expect(page.locator("#notices")).to_contain_text("There is no model of this name")
    expect(page.locator("#cards")).to_be_hidden()
    expect(page.locator("main img")).to_have_count(0)
