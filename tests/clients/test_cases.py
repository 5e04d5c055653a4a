"""Cases, backups and entities through the clients, on a network that loses replies."""

import json
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

import dogvane_client as dc
from tests.clients.relay import CUT_SHORT, FORWARD, LOSE_REPLY, Reply

IDS = ["a/b?c#d %2F", "7", "é", "x", "y"]
ROWS = [{"id": id_, "features": {"amount": n, "shop": "ab"[n % 2]}} for n, id_ in enumerate(IDS)]


def test_a_cases_life_though_every_first_reply_is_lost(connect, relay, name):
    client = connect(relay.url, connect_seconds=20)
    relay.script = [LOSE_REPLY, FORWARD] * 50
    client.create(name)
    client.predict(name, ROWS)
    assert client.label(name, [(id_, 0) for id_ in IDS[:3]])["accepted"] == 3
    receipt = client.label(name, [(IDS[0], 1), (7, 0), ("z", 1)], batch_size=1)
    assert [receipt[key] for key in ("corrected", "duplicate", "unknown")] == [
        IDS[:1],
        ["7"],
        ["z"],
    ]
    assert client.label(name, [(7, 1)], amend=False)["duplicate"] == ["7"]
    assert client.withdraw(name, 7)["accepted"] == client.void(name, ["x"])["accepted"] == 1
    client.complete_through(name, datetime.now(UTC), wait=True)

    first = client.case(name, IDS[0])
    assert (first["features"], first["label"]) == (ROWS[0]["features"], 1)
    assert [old["label"] for old in first["replaced"]] == [0]
    listed = [(case["id"], case["status"]) for case in client.cases(name, page_size=2)]
    assert listed == list(zip(IDS, ["labelled", "open", "labelled", "void", "open"], strict=True))
    assert [case["id"] for case in client.cases(name, status="open", after=7)] == ["y"]

    preview = client.patch(name, dry_run=True, threshold=0.1)
    assert preview["changes"] == {"threshold": {"from": 0.5, "to": 0.1}}
    state = client.refit(name)
    assert state["labels"]["refitted_at"]
    assert state["settings"]["threshold"] == 0.5
    client.erase_case(name, IDS[0])
    with pytest.raises(dc.NotFound):
        client.case(name, IDS[0])


@pytest.mark.parametrize("gap", [pd.NA, pd.NaT, np.nan, np.float32("nan"), np.ma.masked, None])
def test_a_gap_in_the_data_never_withdraws_a_label(stage, gap):
    forms = [("a", gap)] if gap is None else [("a", gap), {"id": "a", "label": gap}]
    with dc.Client(stage.url) as client:
        for form in forms:
            with pytest.raises(dc.InvalidSample, match="sample 2: the label is missing"):
                client.label("m", [("b", 1), form])
    assert stage.seen == []


def test_a_backup_survives_a_cut_download_and_a_repeated_upload(connect, relay, name, tmp_path):
    client, path = connect(relay.url), tmp_path / "backup.json"
    client.create(name, threshold=0.2)
    client.predict(name, ROWS)
    client.label(name, [("x", 1)], wait=True)
    relay.script = [CUT_SHORT]
    assert client.export_to(name, path) == path.stat().st_size
    assert "cases" in json.loads(path.read_bytes())
    assert "cases" not in json.loads(client.export(name, cases=False))

    client.create(copy := f"{name}-b")
    assert client.import_from(copy, path)["changes"] == {"threshold": {"from": 0.5, "to": 0.2}}
    relay.script = [LOSE_REPLY]
    assert client.import_from(copy, path)["samples"] == 1
    assert list(client.cases(copy)) == list(client.cases(name))


@pytest.mark.parametrize("reply", [CUT_SHORT, Reply(200, b"<html>Sign in</html>")])
def test_a_failed_download_leaves_the_older_backup(connect, relay, name, tmp_path, reply):
    client, path = connect(relay.url, retry_seconds=0), tmp_path / "backup.json"
    client.create(name)
    path.write_text("older")
    relay.script = [reply]
    with pytest.raises((dc.Unreachable, dc.UnexpectedReply)):
        client.export_to(name, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["older"]


def test_an_entitys_history_is_read_and_erased(client, node, server, name):
    client.create(name, entities=["shop"])
    client.predict(name, ROWS)
    found = client.entity(name, "shop", "a")
    assert found["events"]["90d"] == pytest.approx(3, abs=0.01)
    script = """
    const client = new Client(url);
    print(await client.entity(name, "shop", "a"));
    await client.eraseEntity(name, "shop", "a");
    """
    assert node(script, url=server.url, name=name) == [found]
    client.erase_entity(name, "shop", "b")
    for value in "ab":
        with pytest.raises(dc.NotFound):
            client.entity(name, "shop", value)


def test_a_cases_life_in_javascript_though_replies_are_lost(node, relay, client, name):
    relay.script = [LOSE_REPLY, FORWARD] * 50
    script = """
    import { openAsBlob } from "node:fs";
    import { writeFile } from "node:fs/promises";
    const client = new Client(url, { connectSeconds: 20 });
    const [first] = rows.map((row) => row.id);
    await client.create(name);
    await client.predict(name, rows);
    await client.label(name, [first, 7].map((id) => ({ id, label: 0 })));
    assert.deepEqual((await client.label(name, { id: first, label: 1 })).corrected, [first]);
    const kept = await client.label(name, { id: 7, label: 1 }, { amend: false });
    assert.deepEqual(kept.duplicate, ["7"]);
    await assert.rejects(client.label(name, { id: 7, label: NaN }), { code: "invalid_sample" });
    await client.withdraw(name, 7n);
    await client.void(name, new Set(["x"]));
    await client.eraseCase(name, "y");
    await client.completeThrough(name, new Date());
    const preview = await client.patch(name, { threshold: 0.1 }, { dryRun: true });
    assert.deepEqual(preview.changes, { threshold: { from: 0.5, to: 0.1 } });
    assert.equal((await client.refit(name)).settings.threshold, 0.5);
    assert.equal((await client.case(name, first)).label, 1);

    await writeFile("backup.json", await client.exportStream(name));
    await client.import(`${name}-b`, await openAsBlob("backup.json"));
    for await (const found of client.cases(`${name}-b`, { pageSize: 3 })) print(found);
    """
    found = node(script, url=relay.url, name=name, rows=ROWS)
    assert [case["status"] for case in found] == ["labelled", "open", "open", "void"]
    assert found == list(client.cases(name))


def test_a_javascript_download_that_is_cut_short_fails(node, relay, client, name):
    client.create(name)
    relay.script = [CUT_SHORT]
    script = """
    const stream = await new Client(url).exportStream(name);
    print(await stream.pipeTo(new WritableStream()).catch((error) => error.code));
    """
    assert node(script, url=relay.url, name=name) == ["unreachable"]
