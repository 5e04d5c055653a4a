"""The local scorers give the server's answers, and follow its model."""

import asyncio
import gc
import json
import random
import threading
from types import SimpleNamespace

import msgspec
import pandas as pd
import pytest

import dogvane_client as dc
from dogvane.model.scorer import FORMAT, Scorer
from dogvane_client.scorer import Feed
from tests.clients import vectors
from tests.clients.relay import FORWARD, Reply, answer
from tests.support.api import Remote, ok
from tests.support.checkout import ROOT
from tests.support.waiting import eventually

GOLDEN = ROOT / "tests/golden/scorer-v1.json"
MAIL = [({"subject": "win a free prize now", "size": 3}, "spam"), ({"size": 90}, "ham")] * 10
QUESTION = {"subject": "a FREE prize 🩷", "size": 7.5, "from": "x"}


@pytest.fixture(scope="module", params=["scorer-v1.json", "scorer-v2.json", "fresh"])
def given(request):
    if request.param == "fresh":
        return vectors.cases(2, 60)
    return json.loads(GOLDEN.with_name(request.param).read_bytes())


def answer_to(scorer, features):
    try:
        return scorer.predict({"features": features})
    except dc.InvalidSample:
        return None


@pytest.fixture
def in_python():
    def answers(given):
        for case in given["cases"]:
            scorer = dc.Scorer(case["scorer"] | {"characters": given["characters"]})
            yield [answer_to(scorer, vector["features"]) for vector in case["vectors"]]

    return answers


@pytest.fixture
def in_javascript(node):
    script = """
    const { characters, cases } = JSON.parse(given);
    for (const { scorer: document, vectors } of cases) {
      const scorer = new Scorer({ ...document, characters });
      print(vectors.map(({ features }) => {
        try {
          return scorer.predict({ features });
        } catch (error) {
          assert.equal(error.code, "invalid_sample", error.stack);
          return null;
        }
      }));
    }
    """
    return lambda given: node(script, given=json.dumps(given))


def nearly(prediction):
    return {
        key: pytest.approx(value, rel=1e-6, abs=1e-6) if type(value) in (float, dict) else value
        for key, value in prediction.items()
    }


@pytest.mark.parametrize("language", ["in_python", "in_javascript"])
@pytest.mark.slow
def test_a_scorer_answers_and_refuses_as_the_engine_does(given, language, request):
    found = request.getfixturevalue(language)(given)
    for case, answers in zip(given["cases"], found, strict=True):
        for vector, made in zip(case["vectors"], answers, strict=True):
            expected = None if "refused" in vector else nearly(vector["prediction"])
            assert made == expected, (case["name"], vector["features"])


def test_the_vectors_reach_each_part_of_the_format(given):
    documents = [case["scorer"] for case in given["cases"]]
    for document in documents:
        whole = document | {"characters": given["characters"]}
        assert (
            json.loads(msgspec.json.encode(msgspec.json.decode(json.dumps(whole), type=Scorer)))
            == whole
        )
    assert any(one["buckets"] and one["room"] for one in documents)
    assert any(one["buckets"] and not one["room"] for one in documents)
    assert any(
        any(curve) for one in documents for h in one["heads"] for curve in h["curves"].values()
    )
    refused = [v["features"] for v in given["cases"][0]["vectors"] if "refused" in v]
    assert len(refused) >= len(vectors.BAD)
    if documents[0]["format"] == FORMAT:
        assert refused[-len(vectors.BAD) :] == vectors.BAD
        assert any(one.get("full_groups") and one.get("crowd_hashes") for one in documents)
        assert {one["format"] for one in documents} == {1, 2}


@pytest.mark.parametrize("many", [False, True])
def test_a_scorer_reads_events_as_the_server_does(server, client, name, many):
    def rows(novel):
        return [{"features": vectors.event(luck, label, novel)} for label in labels]

    luck = random.Random(3)
    labels = [luck.randrange(2 + many) for _ in range(300)]
    model = Remote(server, name).create(types=vectors.TYPES, **{"classes": "open"} if many else {})
    named = ["abc"[label] if many else label for label in labels]
    model.learn([row | {"label": label} for row, label in zip(rows(False), named, strict=True)])
    scorer, usual = client.scorer(name, follow=False), rows(False)
    assert scorer.predict(usual) == [nearly(one) for one in ok(model.post("/predict", usual))]
    for row in rows(True)[:40]:
        assert answer_to(scorer, row["features"]) == (
            nearly(ok(reply)) if (reply := model.post("/predict", row)).status_code != 400 else None
        )


@pytest.mark.parametrize("rule", ["auto", "normalized"])
def test_a_model_of_the_first_release_has_a_scorer(client, name, rule):
    client.import_(name, GOLDEN.with_name(f"model-v1-{rule}.json").read_bytes())
    luck, features = random.Random(4), client.schema(name)["features"]
    known = client.weights(name)["weights"]

    def value(feature):
        if feature["type"] == "number":
            return luck.gauss(0, 3)
        seen = [one[len(feature["name"]) + 1 :] for one in known if one.startswith(feature["name"])]
        return luck.choice([*seen, "never seen"])

    events = [{feature["name"]: value(feature) for feature in features} for _ in range(50)]
    local = client.scorer(name, follow=False).predict(events)
    assert local == [nearly(one) for one in client.predict(name, events)]


def test_the_route_spares_an_unchanged_document(server, client, name):
    client.feed(name, MAIL, wait=True)
    path = f"/v1/models/{name}/scorer"
    first = server.http.get(path)
    held = {"If-None-Match": first.headers["ETag"]}
    assert first.headers["ETag"] == f'"{client.state(name)["generation"]}-20"'
    assert server.http.get(path, headers=held).status_code == 304
    client.patch(name, drift_sensitivity=2)
    assert eventually(lambda: server.http.get(path, headers=held).content)
    assert server.http.get(path).json()["version"] == 21


def test_a_scorer_needs_no_network_and_takes_what_the_client_takes(relay, client, name):
    client.feed(name, MAIL, wait=True)
    with dc.Client(relay.url) as behind:
        scorer = behind.scorer(name, follow=False)
    assert scorer.predict(QUESTION) == nearly(client.predict(name, QUESTION))
    frame = pd.DataFrame([QUESTION, {"size": 2}])
    assert scorer.predict(frame) == [nearly(one) for one in client.predict(name, frame)]
    with pytest.raises(dc.InvalidSample, match=r"^sample 2, feature 'size': 'big' does not suit"):
        scorer.predict([{}, {"size": "big"}])
    assert (len(relay.seen), scorer.stale) == (1, True)


def test_a_scorer_follows_its_model_and_says_when_it_cannot(relay, client, name):
    client.feed(name, MAIL, wait=True)
    old = client.scorer_document(name)
    with dc.Client(relay.url) as behind:
        scorer = behind.scorer(name, every_seconds=0.02)
        client.feed(name, [({"size": 7}, "scam")], wait=True)
        eventually(lambda: scorer.version == 21 and not scorer.stale)
        expected = nearly(client.predict(name, QUESTION))

        relay.script, relay.otherwise = [answer(old)], Reply(503)
        eventually(lambda: scorer.stale and not relay.script)
        assert isinstance(eventually(lambda: scorer.error), dc.Unavailable)
        assert scorer.predict(QUESTION) == expected
        relay.otherwise = FORWARD
        client.delete(name)
        eventually(lambda: isinstance(scorer.error, dc.NotFound))
        client.feed(name, MAIL[:2], wait=True)
        eventually(lambda: scorer.version == 2 and not scorer.stale)
    assert scorer.stale


@pytest.mark.parametrize(("changed", "rest"), [(False, 1), (True, 5)])
def test_a_reply_from_a_server_that_hung_does_not_put_off_the_next(
    client, name, monkeypatch, changed, rest
):
    client.create(name)
    document, clock = client.scorer_document(name), SimpleNamespace(monotonic=lambda: 0.0)
    monkeypatch.setattr("dogvane_client.scorer.time", clock)
    scorer = dc.Scorer(document)
    feed = Feed(scorer, name, 1)
    next(update := feed.update())
    clock.monotonic = lambda: 25.0
    assert scorer.stale
    with pytest.raises(StopIteration):
        update.send(document if changed else None)
    assert (feed.seconds, scorer.stale) == (rest, False)


def test_a_scorer_that_nobody_holds_stops_asking(client, name):
    client.create(name)
    before = set(threading.enumerate())
    scorer = client.scorer(name, every_seconds=0.02)
    (thread,) = set(threading.enumerate()) - before
    del scorer
    gc.collect()
    eventually(lambda: not thread.is_alive())


async def test_an_asyncio_scorer_follows_until_its_client_closes(server, name):
    async with dc.AsyncClient(server.url) as client:
        await client.feed(name, MAIL, wait=True)
        scorer = await client.scorer(name, every_seconds=0.02)
        await client.feed(name, MAIL, wait=True)
        await asyncio.to_thread(eventually, lambda: scorer.version == 40 and not scorer.stale)
        assert scorer.predict(QUESTION) == nearly(await client.predict(name, QUESTION))
    assert scorer.stale


def test_a_javascript_scorer_follows_and_lets_node_exit(node, server, client, name):
    client.feed(name, MAIL, wait=True)
    script = """
    let broken = false;
    const flaky = (...request) => (broken ? Promise.reject(new Error("down")) : fetch(...request));
    const until = async (done) => {
      while (!done()) await new Promise((wake) => setTimeout(wake, 10));
    };
    const client = new Client(url, { fetch: flaky });
    const scorer = await client.scorer(name, { everySeconds: 0.02 });
    await client.feed(name, { features: { size: 7 }, label: "scam" });
    await until(() => scorer.version === 21 && !scorer.stale);
    broken = true;
    await until(() => scorer.stale && scorer.error?.code === "unreachable");
    print(scorer.predict([question])[0]);
    broken = false;
    await until(() => !scorer.stale);
    for (const format of [1, 99]) {
      assert.throws(() => new Scorer({ format }), { code: "unreadable_model" });
    }
    """
    found = node(script, url=server.url, name=name, question=QUESTION)
    assert found == [nearly(client.predict(name, QUESTION))]


@pytest.mark.parametrize(
    ("document", "message"), [({"format": 99}, "not 99; upgrade"), ({"format": 1}, "not a scorer")]
)
def test_a_document_that_cannot_be_read_is_refused(document, message):
    with pytest.raises(dc.UnreadableModel, match=message):
        dc.Scorer(document)


def test_a_rule_with_no_exact_formula_has_no_scorer(client, name):
    client.create(name, rule="forest")
    with pytest.raises(dc.Conflict, match="'forest' has no scorer"):
        client.scorer(name)
