import contextlib
import re

import pytest
from playwright.sync_api import expect

from tests.page.browsing import chromium, chromium_path
from tests.support import stores
from tests.support.api import Remote
from tests.support.checkout import lacking

expect.set_options(timeout=20_000)


# Not for the session: Playwright holds this thread's event loop, which async tests need.
@pytest.fixture(scope="module")
def browser():
    if chromium_path() is None:
        lacking("Chromium on PATH")
    stores.program()  # Finding it takes an event loop too, and is done once.
    with chromium() as started:
        yield started


def watched_page(browser, **options):
    """It keeps the `addresses` it asks for, and as `complaints` whatever its console shows."""

    def complain(text):
        if not any(re.search(pattern, text) for pattern in page.tolerated):
            page.complaints.append(text)

    page = browser.new_page(**{"viewport": {"width": 1360, "height": 900}} | options)
    page.addresses, page.tolerated, page.complaints = [], [], []
    page.on("console", lambda line: line.type == "verbose" or complain(line.text))
    page.on("pageerror", lambda error: page.complaints.append(error.stack))
    page.on("dialog", lambda dialog: (page.complaints.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: page.addresses.append(request.url))
    return page


@pytest.fixture
def visit(browser):
    """Open an address. The test fails if the console shows anything but what it `tolerates`.

    Name it after the servers among a test's arguments, so that its pages close before they stop.
    """
    pages = []

    def visit(url, tolerates=None, **options):
        pages.append(page := watched_page(browser, **options))
        page.tolerated += [tolerates] if tolerates else []
        page.goto(url)
        return page

    yield visit
    for page in pages:
        page.close()
    assert [text for page in pages for text in page.complaints] == []


@pytest.fixture(scope="module")
def tab(browser, server):
    with contextlib.closing(watched_page(browser)) as page:
        yield page


@pytest.fixture
def show(tab):
    """Turn to a model in a tab that stays open, as a user does. It spares loading the page."""

    def show(model):
        tab.addresses, tab.tolerated, tab.complaints = [], [], []
        tab.goto(model.page_url)
        expect(tab.locator("#name")).to_have_text(model.name)
        expect(tab.locator("#cards")).to_be_visible()
        return tab

    yield show
    assert tab.complaints == []


@pytest.fixture
def model(server, name):
    remote = Remote(server, name)
    remote.page_url = f"{server.url}/#/{name}"
    return remote
