"""Events as they come, by every way in, and what the replies tell of them."""

import json

import msgpack
import pytest

from dogvane import Classifier
from tests.support.api import Remote, ok, refused
from tests.support.stores import private_redis
from tests.support.waiting import eventually

SAMPLES = [
    {
        "features": {
            "created": f"2026-05-{n % 28 + 1:02}T{n * 5 % 24:02}:15:00+13:00",
            "card": {"country": "NZ" if n % 3 else "AU", "checks": {"cvc": n % 4 > 0}},
            "flags": ["rush", "gift"][: n % 3],
            "v": [n / 7, -1.5],
            "note": f"número {n % 5} of the day",
        },
        "label": int(n % 4 == 0),
    }
    for n in range(120)
]


def by_xadd(server, model):
    with private_redis(server) as store:
        for sample in SAMPLES:
            store.xadd(model.stream, sample | {"features": json.dumps(sample["features"])})
    eventually(lambda: model.get()["samples"] == len(SAMPLES))


def by_late_labels(_, model):
    for n, sample in enumerate(SAMPLES):
        if n % 2:
            ok(model.post("/predict", {"features": sample["features"], "id": n}))
        late = {"id": n, "label": sample["label"]} | ({} if n % 2 else sample)
        ok(model.post("/labels", late, wait="true"), 200)


WAYS = {
    "json": lambda _, model: model.learn(SAMPLES),
    "singly": lambda _, model: [model.learn(sample) for sample in SAMPLES],
    "ndjson": lambda _, model: model.learn(
        "\n".join(map(json.dumps, SAMPLES)).encode(), kind="application/x-ndjson"
    ),
    "msgpack": lambda _, model: model.learn(msgpack.packb(SAMPLES)),
    "xadd": by_xadd,
    "late labels": by_late_labels,
}


@pytest.mark.parametrize("way", WAYS)
def test_an_event_gives_the_same_weights_by_every_way(server, way):
    model = Remote(server, f"nested-{way.replace(' ', '-')}").create(rule="normalized")
    WAYS[way](server, model)
    local = Classifier(rule="normalized")
    local.learn([sample["features"] for sample in SAMPLES], [sample["label"] for sample in SAMPLES])
    weights = model.get("/weights")["weights"]
    assert weights == local.weights()["weights"]
    assert {"card.checks.cvc", "flags=gift", "v.1", "created:hour=05"} <= weights.keys()


def test_a_guessed_type_is_told_once_and_again_to_the_same_request(server):
    model = Remote(server, "nested-guessed")
    first, again = (ok(model.post("/samples", SAMPLES[0], key="first")) for _ in range(2))
    assert first == again
    time, text = first["notes"]
    assert time.startswith("'created': guessed to be a time")
    assert text.startswith("'note': guessed to be text")
    assert "notes" not in ok(model.post("/samples", SAMPLES))


def test_an_id_is_noted_once_though_samples_come_singly_and_to_many_models(server):
    models, notes = [Remote(server, f"nested-id-{n}") for n in range(2)], []
    for n in range(45):
        for model in models:
            sample = {"features": {"ref": f"r{n}", "amount": n % 3 / 2}, "label": n % 2}
            notes += ok(model.post("/samples", sample)).get("notes", [])
    assert notes == [notes[0]] * 2
    assert "'ref' looks like an id" in notes[0]
    assert "'ignore'" in notes[0]


def test_a_table_is_told_how_it_was_read_once(server):
    model = Remote(server, "nested-table")
    body = ("ref,amount,label\n" + "".join(f"r{n},{n % 3},{n % 2}\n" for n in range(30))).encode()
    first, second = (ok(model.post("/samples", body, kind="text/csv")) for _ in range(2))
    assert [note for note in first["notes"] if "'ref'" in note and "ignore" in note]
    assert "notes" not in second


@pytest.mark.parametrize("route", ["/samples", "/predict", "/labels"])
def test_a_body_of_distinct_keys_is_refused_on_every_route(server, route):
    model = Remote(server, f"nested-keys-{route[1:]}").create()
    keys = b",".join(b'"%x":1' % n for n in range(270_000))
    body = b'[{"id":"a","label":1,"features":{%b}}]' % keys
    assert "--max-features" in refused(model.post(route, body, kind="application/json"), 413)
