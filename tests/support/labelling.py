"""Predicting under ids and labelling later, with no timer to race."""

import contextlib

from dogvane.cases.deadlines import settle
from dogvane.config import Config
from dogvane.journal.journal import Journal
from dogvane.settings import Settings
from dogvane.store.address import Address
from dogvane.store.link import Link
from tests.support.api import ok
from tests.support.waiting import eventually


def payment(luck):
    """With the columns of a real card payment."""
    numbers = ("amount", "customer_mean", "ratio", "merchant_risk")
    return {name: round(luck.uniform(0, 200), 3) for name in numbers} | {
        "time": f"2018-04-01T{luck.randrange(24):02}:07:56",
        "hour": luck.randrange(24),
        "merchant": f"m{luck.randrange(10_000)}",
    }


def hold(model, rows, prefix="p"):
    asked = [{"id": f"{prefix}{number}", "features": row} for number, row in enumerate(rows)]
    return ok(model.post("/predict", asked), 200)


def label(model, labels, **options):
    return ok(model.post("/labels", labels, wait="true", **options), 200)


def change(model, **settings):
    return ok(model.http.patch(model.path, json=settings), 200)


def learned(model, samples):
    return eventually(lambda: (state := model.get())["samples"] >= samples and state)


def expire(model, seconds=20):
    """Bring every deadline forward, and give the state once all that waited is settled."""
    before = model.get()["settings"]["label_ttl_seconds"]
    change(model, label_ttl_seconds=1e-6)
    eventually(lambda: (state := model.get())["pending"] + state["held"] == 0, seconds)
    return change(model, label_ttl_seconds=before)


@contextlib.asynccontextmanager
async def journal_of(server):
    """Another replica's way into a server's private store."""
    link = Link(Address("single", ((server.socket_path, 0),)), 30)
    await link.open()
    try:
        yield Journal(link, "other", Config())
    finally:
        await link.close()


def overdue_if(journal, is_overdue):
    """Put a test of an id in the place of the clock, for what this journal settles."""
    due = journal.waiting.due

    async def chosen(name, _settings):
        found = await due(name, Settings(label_ttl_seconds=1e-6))
        return [one for one in found if is_overdue(one.id)]

    journal.waiting.due = chosen


async def settle_all(journal, name):
    while (await settle(journal, name))[0]:
        pass
