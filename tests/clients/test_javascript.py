"""The JavaScript client, in Node and in a browser, against the real server."""

import functools
import json
import re
import subprocess
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from tests.clients.relay import FORWARD, LOSE_REPLY, Relay, Reply, answer, events, refusal
from tests.page.browsing import chromium, chromium_path
from tests.support.api import essence, gaussians, samples_of
from tests.support.checkout import ROOT, examples, lacking, program
from tests.support.servers import clean_environment

SOURCE = ROOT / "clients/js"
PAPER = {"rule": "normalized", "bias": False}
STORED = answer({"accepted": 1, "position": "1-0"}, 202)


def test_every_method_agrees_with_python_though_replies_are_lost(node, relay, client, name):
    X, y = gaussians(200)
    relay.script = [LOSE_REPLY, FORWARD] * 50
    script = """
    const client = new Client(url, { connectSeconds: 20 });
    await client.create(name, settings);
    async function* typed() {
      for (const s of samples) yield { ...s, features: Float64Array.from(s.features) };
    }
    const receipt = await client.feed(name, typed(), { batchSize: 70, wait: true });
    assert.equal(receipt.accepted, 200);
    print(receipt.state);
    print(await client.predict(name, samples.map((s) => s.features), { batchSize: 150 }));
    print(await client.predict(name, new Map([["x0", 2]]), { explain: true, minVersion: 200 }));
    print([await client.weights(name), await client.history(name), await client.rejected(name)]);
    print(await client.schema(name));

    assert.equal((await client.predict(name, [1, 2], { id: 1n })).stored, true);
    await client.predict(name, [{ features: [0, 1], id: "b" }]);
    const labels = ["1", "b", "b", "c"].map((id) => ({ id, label: 0 }));
    const { accepted, duplicate, unknown } = await client.label(name, labels, { batchSize: 2 });
    assert.deepEqual([accepted, duplicate, unknown], [2, ["b"], ["c"]]);
    await assert.rejects(client.patch(name, { eta: NaN }), /'eta' is NaN/);
    assert.equal((await client.patch(name, { eta: 0.1 })).version, 203);
    assert.equal((await client.feed(name, [], { wait: true })).state.samples, 202);
    assert.ok((await client.models()).some((model) => model.name === name));

    const exported = await client.export(name);
    const { weights } = await client.state(name);
    assert.equal((await client.snapshot(name, "good")).samples, 202);
    await client.feed(name, samples.map((s) => ({ ...s, label: 1 - s.label })));
    assert.deepEqual((await client.restore(name, "good")).weights, weights);
    await assert.rejects(client.deleteSnapshot(name, ".."), { code: "invalid_input" });
    await client.deleteSnapshot(name, "good");
    assert.deepEqual(await client.snapshots(name), []);
    assert.equal((await client.import(name, exported)).samples, 202);
    await client.delete(name);
    await assert.rejects(client.state(name), { code: "not_found", status: 404 });
    """
    found = node(script, url=relay.url, name=name, settings=PAPER, samples=samples_of(X, y))
    client.create(name, **PAPER)
    assert essence(found[0]) == essence(client.feed(name, X, y, wait=True)["state"])
    assert found[1:] == [
        client.predict(name, X),
        client.predict(name, {"x0": 2}, explain=True),
        [client.weights(name), client.history(name), []],
        client.schema(name),
    ]


def test_nested_events_and_the_controls_of_labels_agree_with_python(node, server, client, name):
    script = """
    const client = new Client(url);
    await client.create(name, { label_order: "prediction" });
    const at = new Date("2024-03-01T22:15:00Z");
    const event = { at, features: new Map([["tags", new Set(["a"])]]), v: Float32Array.of(1, 2) };
    await client.feed(name, { features: event, label: 1 }, { wait: true });
    print(await client.predict(name, event));
    assert.equal((await client.state(name, { weights: 1 })).weights.length, 1);
    for await (const { data } of client.subscribe(name, { weights: 0 })) {
      assert.deepEqual(data.weights, []);
      break;
    }
    await client.predict(name, [0, 1, 2].map((id) => ({ features: event, id })));
    const labels = [1, 2].map((id) => ({ id, label: 0 }));
    assert.equal((await client.label(name, labels, { batchSize: 1 })).held, 2);
    await client.label(name, labels.map(({ id }) => ({ id, label: 1 })));
    assert.equal((await client.label(name, labels, { amend: true })).accepted, 2);
    assert.deepEqual((await client.inputs(name)).alarms, []);
    await client.restartInputs(name);
    await client.patch(name, { paused: true });
    const waiting = client.feed(name, { features: event, label: 1 }, { wait: true });
    await assert.rejects(waiting, { code: "not_learned_yet", message: /paused/ });
    """
    (found,) = node(script, url=server.url, name=name)
    event = {"at": "2024-03-01T22:15:00Z", "features.tags": ["a"], "v": [1, 2]}
    assert found | {"version": 2} == client.predict(name, event)
    assert {"at:hour=22", "features.tags=a", "v.1"} <= client.weights(name)["weights"].keys()


def test_the_listing_joins_its_pages_and_names_the_unreadable(node, stage):
    pages = [
        {"models": [{"name": "a"}], "unreadable": [{"name": "b", "problem": "?"}], "next": "b"},
        {"models": [{"name": "c"}], "unreadable": [{"name": "d", "problem": "!"}], "next": None},
    ]
    stage.script = [answer(page) for page in pages]
    assert node("print(await new Client(url).listing())", url=stage.url) == [
        {key: pages[0][key] + pages[1][key] for key in ("models", "unreadable")}
    ]


def test_errors_name_the_sample_in_the_whole_input(node, server, name):
    script = """
    const client = new Client(url);
    const feed = (bad) => client.feed(name, [...Array(7).fill(good), bad], { batchSize: 3 });
    for (const a of [NaN, Infinity, new Date(NaN), 1n, "word", 1e200]) {
      const place = { code: "invalid_sample", row: 7, feature: "a", accepted: 6 };
      const message = /^sample 8, feature 'a'/;
      await assert.rejects(feed({ features: { a }, label: 1 }), { ...place, message });
    }
    await assert.rejects(feed(null), DogvaneError);
    await assert.rejects(client.delete(".."), { code: "invalid_input" });
    await assert.rejects(client.subscribe("absent").next(), { code: "not_found" });
    assert.throws(() => new Client("localhost:8421"), { code: "invalid_input" });

    const once = () => client.feed(name, [good, good], { batchSize: 1, key: "k", wait: true });
    print([(await once()).state.samples, (await once()).state.samples]);
    """
    good = {"features": {"a": 1}, "label": 1}
    assert node(script, url=server.url, name=name, good=good) == [[44, 44]]


@pytest.mark.slow
def test_retries_keep_their_key_and_their_budget(node, stage, nobody):
    stage.script = [refusal(429, "backlog_full", retry_after=0.2), Reply(502), STORED, STORED]
    stage.script += [STORED, Reply(200, b"<html>")]
    stage.otherwise = refusal(503, "store_unavailable")
    script = """
    const noticed = [];
    const client = new Client(url, { onRetry: (error) => noticed.push(error.code), token: "t" });
    const began = performance.now();
    await client.feed("m", sample);
    assert.ok(performance.now() - began >= 199);
    assert.deepEqual(noticed, ["backlog_full", "unavailable"]);

    const hasty = new Client(url, { waitSeconds: 0, retrySeconds: 0.1 });
    const waiting = hasty.feed("m", [sample, sample], { wait: true, batchSize: 1 });
    await assert.rejects(waiting, { code: "not_learned_yet", accepted: 2 });
    await assert.rejects(hasty.state("m"), { code: "unexpected_reply" });
    await assert.rejects(hasty.state("m"), { code: "store_unavailable", status: 503 });
    const signal = AbortSignal.timeout(100);
    await assert.rejects(client.state("m", { signal }), { name: "TimeoutError" });
    const lonely = new Client(nowhere, { connectSeconds: 0.1 });
    await assert.rejects(lonely.feed("m", sample), { code: "unreachable", message: /REFUSED/ });
    """
    node(script, url=stage.url, nowhere=nobody.url)
    keys = [seen.headers["Idempotency-Key"] for seen in stage.seen[:4]]
    assert keys[0] == keys[1] == keys[2] != keys[3]
    assert stage.seen[0].headers["Authorization"] == "Bearer t"


def test_a_subscription_resumes_with_no_alarm_twice_and_no_version_falling(node, stage):
    def state(version):
        return ["state", {"generation": "a", "version": version, "name": "line\u2028end"}]

    alarm = ["drift", {"number": 1}]
    stage.script = [events(state(5), alarm), LOSE_REPLY, events(state(4), alarm, state(9))]
    stage.script += [refusal(404, "not_found")]
    script = "for await (const e of new Client(url).subscribe('m')) print([e.type, e.data]);"
    assert node(script, url=stage.url) == [state(5), alarm, state(9), ["deleted", None]]
    assert [seen.headers["Last-Event-ID"] for seen in stage.seen] == [None, "5", "5", "9"]


def test_leaving_or_aborting_a_subscription_lets_node_exit(node, server, name):
    script = """
    const client = new Client(url);
    await client.create(name);
    for await (const event of client.subscribe(name)) break;
    const stop = new AbortController();
    for await (const event of client.subscribe(name, { signal: stop.signal })) {
      print(event.type);
      setTimeout(() => stop.abort(), 10);
    }
    """
    assert node(script, url=server.url, name=name) == ["state"]


def test_feeding_and_subscribing_go_on_across_a_crash(start_node, own, client, name):
    X, y = gaussians(40_000)
    X[20_000:] = X[20_000:, ::-1]
    script = """
    const client = new Client(url);
    await client.create(name, settings);
    const subscription = client.subscribe(name);
    const seen = [(await subscription.next()).value];
    const following = (async () => {
      for await (const event of subscription) {
        if (seen.push(event) && event.data?.samples === samples.length) await client.delete(name);
      }
    })();
    async function* source() {
      yield* samples.slice(0, 19_000);
      print("halfway");
      await new Promise((killed) => process.stdin.once("data", killed));
      yield* samples.slice(19_000);
    }
    await client.feed(name, source(), { batchSize: 2000 });
    await following;
    print(seen);
    """
    process = start_node(script, url=own.url, name=name, settings=PAPER, samples=samples_of(X, y))
    assert process.stdout.readline() == '"halfway"\n'
    own.kill()
    print(file=process.stdin, flush=True)
    own.start()
    seen = json.loads(process.communicate(timeout=60)[0])
    states = [event["data"] for event in seen if event["type"] == "state"]
    client.create(name, **PAPER)
    assert essence(states[-1]) == essence(client.feed(name, X, y, wait=True)["state"])
    assert [s["version"] for s in states] == sorted(s["version"] for s in states)
    assert [e["data"] for e in seen if e["type"] == "drift"] == [states[-1]["drift"]["last"]]
    assert seen[-1] == {"type": "deleted", "data": None}


def test_a_page_on_an_allowed_origin_feeds_and_subscribes_with_a_token(start_server):
    if chromium_path() is None:
        lacking("Chromium on PATH")
    script = """async ([url, token]) => {
      const { Client } = await import("/dogvane.js");
      const client = new Client(url);
      const refused = await client.models().catch((error) => error.code);
      client.token = token;
      await client.create("m");
      for await (const { data } of client.subscribe("m")) {
        if (data.samples) return [refused, data.samples, (await client.predict("m", [2])).version];
        await client.feed("m", { features: [1], label: 1 });
      }
    }"""
    files = functools.partial(SimpleHTTPRequestHandler, directory=SOURCE)
    with Relay() as site, chromium() as browser:
        site.RequestHandlerClass = files
        own = start_server("--token", "t" * 20, "--allow-origin", site.url)
        page = browser.new_page()
        page.goto(site.url)
        assert page.evaluate(script, [own.url, "t" * 20]) == ["unauthorized", 1, 1]


def test_the_typescript_types_fit_the_module_and_its_use(node, check_typescript, client, name):
    methods = node("print(Object.getOwnPropertyNames(Client.prototype))")[0]
    declared = (SOURCE / "dogvane.d.ts").read_text().partition("export class Client")[2]
    assert set(re.findall(r"^  (\w+)[(<]", declared, re.M)) == set(methods)

    X, y = gaussians(2000)
    replies = {
        "Receipt": client.feed(name, X, ["ab"[t] for t in y], wait=True),
        "Summary": next(model for model in client.models() if model["name"] == name),
        "Prediction": client.predict(name, X[0], id=1, explain=True),
        "LabelReceipt": client.label(name, [(1, "a")]),
        "Weights": client.weights(name),
        "Schema": client.schema(name),
        "History": client.history(name),
        "Inputs": client.inputs(name),
        "Snapshot": client.snapshot(name, "now"),
    }
    literals = "".join(
        f'({json.dumps(reply)}) satisfies import("dogvane-client").{shape};\n'
        for shape, reply in replies.items()
    )
    usage = Path(__file__).with_name("usage.mts").read_text()
    check_typescript(usage + literals)


def test_the_manuals_example_runs(project, server, name):
    (script,) = examples("reference/clients.md", "js")
    (project / "main.mjs").write_text(script.replace('"mail"', f'"{name}"'))
    environment = clean_environment(DOGVANE_URL=server.url)
    command = [program("node"), "main.mjs"]
    assert subprocess.check_output(command, cwd=project, env=environment, timeout=60) == b"spam\n"
