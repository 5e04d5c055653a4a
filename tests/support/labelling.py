"""Predicting under ids and labelling later, with no timer to race."""

from urllib.parse import quote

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
    """Bring every deadline forward, for good, and give the state once every case is closed."""
    change(model, label_ttl_seconds=1e-6)
    return eventually(lambda: (s := model.get())["pending"] + s["held"] == 0 and s, seconds)


def case(model, id_):
    return model.get(f"/cases/{quote(id_, safe='')}")


def refit(model):
    return ok(model.post("/refit"), 200)
