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


@pytest.fixture
def visit(browser):
    """Open an address. The test fails if the console shows anything but what it `tolerates`.

    Name it after the servers among a test's arguments, so that its pages close before they stop.
    """
    pages, complaints = [], []

    def visit(url, tolerates=None, **options):
        def complain(text):
            if not any(re.search(pattern, text) for pattern in page.tolerated):
                complaints.append(text)

        page = browser.new_page(**{"viewport": {"width": 1360, "height": 900}} | options)
        page.on("console", lambda line: line.type == "verbose" or complain(line.text))
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
        page.addresses, page.tolerated = [], [tolerates] if tolerates else []
        page.on("request", lambda request: page.addresses.append(request.url))
        pages.append(page)
        page.goto(url)
        return page

    yield visit
    for page in pages:
        page.close()
    assert complaints == []


@pytest.fixture
def model(server, name):
    remote = Remote(server, name)
    remote.page_url = f"{server.url}/#/{name}"
    return remote
