"""The page and its server: the first visit, tokens, proxies, outages and long lists."""

import os
import re
import subprocess

from playwright.sync_api import expect

from tests.page.browsing import under_prefix
from tests.support.api import PAPER, Remote, block_of, gaussians, ok
from tests.support.checkout import program
from tests.support.stores import private_redis

BLOCK = block_of(*gaussians(1000))
SET_HIDDEN = """(hidden) => {
  Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
  document.dispatchEvent(new Event("visibilitychange"));
}"""


def paste(page, block, token):
    program("curl")
    environment = {"PATH": os.environ["PATH"], "DOGVANE_TOKEN": token}
    command = page.locator(f"#{block}-command pre").inner_text()
    subprocess.run(["sh", "-c", command], env=environment, check=True, capture_output=True)


def test_a_first_visit_behind_a_proxy_asks_for_a_token_and_shows_how_to_start(start_server, visit):
    server = start_server("--token", "s3cret-w", "--read-token", "s3cret-r", "--no-auto-create")
    server.http.headers["Authorization"] = "Bearer s3cret-w"
    with under_prefix(server, "/tools/dogvane") as url:
        page = visit(f"{url}/", tolerates="status of 401")
        for token, complaint in [("wrong", "does not accept"), ("né", "ASCII")]:
            expect(page.locator("#token")).to_be_focused()
            page.keyboard.type(f"{token}\n")
            expect(page.locator("#login-error")).to_contain_text(complaint)
        page.keyboard.type("s3cret-r\n")

        expect(page.get_by_role("heading", name="No models yet")).to_be_visible()
        assert "s3cret" not in page.content()
        hint = f'dogvane feed NAME FILE.csv --url {url} --token "$DOGVANE_TOKEN"'
        expect(page.locator("#welcome-feed pre")).to_have_text(hint)
        paste(page, "welcome", "s3cret-w")
        expect(page.locator("#name")).to_have_text("first")
        expect(page.locator("#samples")).to_have_text("20,000")
        errors = [point["error"] for point in Remote(server, "first").get("/history")["points"]]
        assert errors[-1] < 0.1 < 0.2 < max(errors)

        settings = {"classes": ["no", "it's $(so)"], "types": {"a 'note'": "text", "n": "number"}}
        Remote(server, "second").create(**settings)
        page.get_by_role("link", name="second").click()
        expect(page.locator("#unfed")).to_be_visible()
        paste(page, "unfed", "s3cret-w")
        expect(page.locator("#samples")).to_have_text("1")

        page.reload()
        page.get_by_role("button", name="Predict").click()
        expect(page.locator("#prediction")).to_contain_text("version 1")
        page.get_by_role("button", name="Forget token").click()
        expect(page.locator("#token")).to_be_visible()
        assert all(address.startswith(f"{url}/") for address in page.addresses)
        assert not any("s3cret" in address for address in [page.url, *page.addresses])


def test_a_refused_host_name_is_explained(server, visit):
    with under_prefix(server, "", Host="dogvane.example") as url:
        page = visit(url, tolerates="status of 403")
        expect(page.locator("#connection")).to_have_text("Refused")
        expect(page.locator("#outage")).to_contain_text("--allow-host")


def test_the_page_says_what_is_wrong_and_catches_up_by_itself(start_redis, start_server, visit):
    node = start_redis()
    server = start_server("--redis-url", node.url)
    model, broken = Remote(server, "a").create(**PAPER), Remote(server, "broken")
    model.learn(BLOCK)
    broken.learn(BLOCK)
    Remote(server, "future").create()
    page = visit(server.url, tolerates="^Failed to load resource")
    expect(page.locator("#samples")).to_have_text("1,000")

    page.evaluate(SET_HIDDEN, True)
    model.learn(BLOCK)
    page.evaluate(SET_HIDDEN, False)
    expect(page.locator("#samples")).to_have_text("2,000")

    node.kill()
    expect(page.locator("#connection")).to_have_text("Store down")
    page.get_by_role("button", name="Predict").click()
    expect(page.locator("#prediction")).to_contain_text("version 2,000")
    node.start()
    expect(page.locator("#connection")).to_have_text("Live")

    server.stop()
    expect(page.locator("#connection")).to_have_text("Reconnecting")
    expect(page.locator("#outage")).to_contain_text("cannot be reached")
    node.redis.setrange("dogvane:{broken}:checkpoint", 200, b"damage")
    node.redis.hset("dogvane:{future}:meta", "format", 99)
    server.start()
    model.learn(BLOCK)
    expect(page.locator("#samples")).to_have_text("3,000")
    expect(page.locator("#outage")).to_be_hidden()

    page.get_by_role("link", name=re.compile("broken.*stopped")).click()
    expect(page.locator("#notices")).to_contain_text(re.compile("Learning has stopped.*corrupt"))
    expect(page.locator("#drift")).to_have_text("Stopped")
    expect(page.locator(".good:visible")).to_have_count(0)
    ok(broken.post("/samples", BLOCK), 202)
    expect(page.locator("#backlog")).to_have_text("1")
    page.get_by_role("link", name=re.compile("future.*unreadable")).click()
    expect(page.locator("#notices")).to_contain_text("newer release")
    expect(page.locator("#cards")).to_be_hidden()


def test_a_list_of_several_pages_is_filtered_and_walked_by_keyboard(start_server, visit):
    server = start_server()
    for number in range(110):
        Remote(server, f"m{number:03}").create(**PAPER)
    Remote(server, "m023").learn([{"features": [1, 2], "label": 1}] * 50)
    page = visit(server.url)
    links = page.locator("#model-list a")
    expect(links).to_have_count(110)
    expect(page.locator("#name")).to_have_text("m000")

    page.get_by_label("Needs attention (1)").check()
    expect(links).to_contain_text(["m023"])
    expect(links).to_have_count(1)
    page.keyboard.press("Space")
    page.get_by_label("Filter by name").fill("M10")
    expect(links).to_have_count(10)
    for key in ("Tab", "Tab", "End", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#name")).to_have_text("m108")
    expect(page.locator("#cards")).to_be_visible()
    page.keyboard.press("Tab")
    expect(page.locator("main :focus")).to_have_count(1)

    page.set_viewport_size({"width": 375, "height": 700})
    expect(links.first).to_be_hidden()
    for leave in (page.go_back, lambda: page.keyboard.press("Escape")):
        page.get_by_role("button", name="Models").click()
        expect(links.first).to_be_visible()
        leave()
        expect(page.get_by_role("heading", name="m108")).to_be_focused()
    page.keyboard.press("Escape")
    links.first.click()
    expect(page.get_by_role("heading", name="m100")).to_be_focused()
    page.go_back()
    expect(links.first).to_be_visible()
    page.go_back()
    expect(page.get_by_role("heading", name="m108")).to_be_visible()

    page.get_by_role("button", name="Models").click()
    page.get_by_label("Filter by name").fill("")
    links.nth(60).scroll_into_view_if_needed()
    place = links.nth(60).bounding_box()
    links.nth(60).click()
    expect(page.get_by_role("heading", name="m060")).to_be_focused()
    page.go_back()
    expect(links.nth(60)).to_be_visible()
    assert links.nth(60).bounding_box() == place


def test_a_browser_has_connections_enough_for_any_number_of_windows(browser, model):
    model.create(**PAPER).learn(BLOCK)
    with browser.new_context(viewport={"width": 320, "height": 200}) as context:
        for _ in range(7):
            page = context.new_page()
            page.goto(model.page_url)
            expect(page.locator("#samples")).to_have_text("1,000")
        model.learn(BLOCK)
        for page in context.pages:
            expect(page.locator("#samples")).to_have_text("2,000")


def test_a_read_token_is_told_that_entries_were_rejected_but_not_shown_them(start_server, visit):
    server = start_server("--token", "s3cret-w", "--read-token", "s3cret-r")
    server.http.headers["Authorization"] = "Bearer s3cret-w"
    model = Remote(server, "m").create(rule="normalized")
    model.learn({"features": [1, 2], "label": 1})
    with private_redis(server) as store:
        store.xadd(model.stream, {"features": "personal", "label": 1})
    page = visit(f"{server.url}/?utm_source=chat", tolerates="status of 40")
    expect(page.locator("#token")).to_be_focused()
    page.keyboard.type("s3cret-r\n")
    expect(page.locator("#rejection-list")).to_contain_text("only a write token")
    expect(page.locator("#rejected")).to_have_text("1")
    assert "personal" not in page.content()
