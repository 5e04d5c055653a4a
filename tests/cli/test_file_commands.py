"""feed, evaluate and predict, against the real server."""

import csv
import gzip
import io
import json
import random
import subprocess
import sys

import pyarrow as pa
import pytest
from pyarrow import parquet

from dogvane.cli import feed
from dogvane.errors import DogvaneError
from tests.cli.terminals import Running
from tests.clients.relay import FORWARD, LOSE_REPLY, Relay, refusal
from tests.support.api import essence
from tests.support.checkout import examples
from tests.support.servers import DOGVANE, clean_environment
from tests.support.waiting import eventually


def payments(count, seed=0):
    rng = random.Random(seed)
    for _ in range(count):
        fraud = rng.random() < 0.4
        yield {
            "amount": round(rng.gauss(50 + 40 * fraud, 15), 2) if rng.random() < 0.9 else None,
            "note": rng.choice(["a gift for my mum", "send it now or else" if fraud else "rent"]),
            "zip": rng.choice(["SW1", "EC2", "N1", "90210"]),
            "label": "fraud" if fraud else "good",
        }


ROWS = list(payments(200))
SAMPLES = [
    {"features": {k: v for k, v in row.items() if k != "label"}, "label": row["label"]}
    for row in ROWS
]


def as_csv(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


@pytest.fixture
def saved(tmp_path):
    def saved(content, name="rows.csv"):
        (tmp_path / name).write_text(content if isinstance(content, str) else as_csv(content))
        return tmp_path / name

    return saved


@pytest.fixture
def small_requests(monkeypatch):
    monkeypatch.setattr(feed, "ROWS_A_REQUEST", 50)


def test_feed_evaluate_and_a_csv_body_give_equal_states(ask, saved, server, name, small_requests):
    fed, evaluated = ask("feed", name, saved(ROWS)), ask("evaluate", saved(ROWS))
    posted = server.http.post(
        f"/v1/models/{name}-2/samples?wait=true",
        content=as_csv(ROWS),
        headers={"Content-Type": "text/csv"},
    )
    assert fed.keys() == evaluated.keys()
    assert essence(fed) == essence(evaluated) == essence(posted.json()["state"])
    assert fed["samples"] == 200
    assert fed["error"]["total"] < 0.25


def test_a_file_of_samples_gives_the_state_that_posting_them_gives(ask, saved, server, name):
    path = saved("\n".join(map(json.dumps, SAMPLES)), "samples.jsonl")
    fed = ask("feed", name, path, "--type", "note=text")
    server.http.put(f"/v1/models/{name}-2", json={"classes": "open", "types": {"note": "text"}})
    posted = server.http.post(f"/v1/models/{name}-2/samples?wait=true", json=SAMPLES).json()
    from_csv = ask("evaluate", saved(ROWS), "--type", "note=text")
    assert essence(fed) == essence(posted["state"]) == essence(from_csv)


def test_settings_and_weights_reach_the_model(ask, saved, name):
    path = saved("a,b,w,y\n0,1,2,no\n-1,0,1,no\n")
    flags = ["--label", "y", "--weight", "w", "--rule", "standard", "--eta", "1", "--no-bias"]
    assert ask("feed", name, path, *flags)["weights"] == [1, -2]
    assert ask("evaluate", path, *flags)["weights"] == [1, -2]


def test_a_second_file_may_have_other_order_and_case(run, ask, saved, name):
    more = [row | {"zip": "90210"} for row in payments(50, seed=1)]
    other = [{key.upper(): row[key] for key in reversed(row)} for row in more]
    run("feed", name, saved(ROWS))
    second = ask("feed", name, saved([row | {"LABEL": row["LABEL"].title()} for row in other]))
    whole = ask("evaluate", saved(ROWS + more))
    assert second["feature_names"] == whole["feature_names"]
    assert second["mistakes"] == whole["mistakes"]
    assert second["weights"] == pytest.approx(whole["weights"], abs=1e-6)


def test_a_model_that_exists_is_told_the_types_of_new_features(run, ask, saved, name):
    run("feed", name, saved("a,label\n1,1\n"))
    state = ask("feed", name, saved("a,zip,label\n1,7,0\n"), "--type", "zip=category")
    assert "zip=7" in state["feature_names"]
    assert (
        "rule" in run("feed", name, saved("a,label\n1,1\n"), "--rule", "standard", status=1).stderr
    )


@pytest.mark.parametrize("last", [{"amount": "oops"}, {"label": "refund"}])
def test_a_fault_on_the_last_line_keeps_all_rows_back(run, ask, saved, name, small_requests, last):
    run("create", name, "--classes", "good,fraud")
    with pytest.raises(DogvaneError, match="line 202"):
        run("feed", name, saved([*ROWS, ROWS[0] | last]))
    assert ask("feed", name, saved(ROWS[:1]))["samples"] == 1


def test_a_bad_file_is_one_sentence_and_creates_no_model(saved, server, name):
    with Running("feed", name, saved("a,label\n1,1\n2,0\nx,1\n"), "--url", server.url) as command:
        assert command.ends() == 1
        assert command.shown.startswith("dogvane: line 4, column 'a'")
        assert command.shown.count("\n") == 1
    assert server.http.get(f"/v1/models/{name}").status_code == 404


def test_feed_reads_gzip_from_stdin_and_loads_neither_numba_nor_pandas(run, saved, server, name):
    run("feed", name, saved(ROWS))
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *DOGVANE[1:], "feed", name, "-", "--json"],
        input=gzip.compress(as_csv(ROWS).encode()),
        capture_output=True,
        env=clean_environment(DOGVANE_URL=server.url),
        check=True,
    )
    assert json.loads(done.stdout)["samples"] == 400
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}
    assert imported & {"numba", "pandas", "pyarrow", "rich.console"} == {"pyarrow"}


def test_on_a_terminal_feed_shows_its_progress_and_what_it_inferred(saved, server, name):
    path = saved([{"order_id": n, **row} for n, row in enumerate(ROWS)])
    with Running("feed", name, path, "--url", server.url, terminal=True) as command:
        assert command.ends() == 0
    for text in ("sending", "100%", "text: 'note'", "category: 'zip'", "--ignore order_id"):
        assert text in command.shown


def test_lost_replies_and_a_full_backlog_lose_and_double_nothing(
    ask, saved, server, name, small_requests
):
    full = refusal(429, "backlog_full", retry_after=0)
    with Relay(server.url) as relay:
        relay.script = [FORWARD, FORWARD, LOSE_REPLY, FORWARD, full, full, FORWARD, LOSE_REPLY]
        fed = ask("feed", name, saved(ROWS), url=relay.url)
        assert not relay.script
    assert essence(fed) == essence(ask("evaluate", saved(ROWS)))


def test_a_run_that_broke_off_is_finished_by_its_key(run, ask, saved, server, name, small_requests):
    with Relay(server.url, otherwise=refusal(503, "store_unavailable", retry_after=0)) as relay:
        relay.script = [FORWARD, FORWARD, FORWARD, LOSE_REPLY]
        failed = run("feed", name, saved(ROWS), "--retry-seconds", 0, url=relay.url, status=1)
    assert "at least 50 of 200 rows are stored" in failed.stderr
    key = failed.stderr.partition("--key ")[2].split()[0]
    assert essence(ask("feed", name, saved(ROWS), "--key", key)) == essence(
        ask("evaluate", saved(ROWS))
    )


def test_a_file_that_has_grown_is_not_learned_again_under_its_key(run, ask, saved, name):
    ask("feed", name, saved(ROWS[:120]), "--key", "monday")
    failed = run("feed", name, saved(ROWS), "--key", "monday", status=1)
    assert "--key monday was used for a file that differs" in failed.stderr
    assert ask("show", name)["samples"] == 120


def test_requests_shrink_to_the_servers_limits(ask, saved, start_server, name):
    small = start_server("--max-body-bytes", 2000, "--max-backlog-bytes", 8000)
    fed = ask("feed", name, saved(ROWS), url=small.url)
    assert essence(fed) == essence(ask("evaluate", saved(ROWS)))
    assert len(ask("predict", name, saved(ROWS), url=small.url)) == 200


def test_a_baseline_that_wins_is_said_plainly(run, saved, name):
    rng = random.Random(0)
    path = saved([{"noise": rng.random(), "label": n // 3 % 2} for n in range(1500)])
    for arguments in (["feed", name], ["evaluate"]):
        assert "previous label beats the model" in run(*arguments, path, "--json").stderr


def test_a_model_saved_by_evaluate_can_be_imported(run, ask, saved, tmp_path, name):
    state = ask("evaluate", saved(ROWS), "--save", tmp_path / "model.json")
    assert ask("import", name, tmp_path / "model.json")["weights"] == state["weights"]
    assert "overwrite" in run("evaluate", saved(ROWS), "--save", saved(ROWS), status=2).stderr
    assert "name a file" in run("evaluate", saved(ROWS), "--save", "-", status=2).stderr


def test_predict_ignores_labels_and_gives_the_servers_answers(run, ask, saved, server, name):
    before = ask("feed", name, saved(ROWS))
    queries = [{"features": sample["features"]} for sample in SAMPLES]
    expected = server.http.post(f"/v1/models/{name}/predict", json=queries).json()
    assert ask("predict", name, saved([row | {"label": ""} for row in ROWS])) == expected
    assert ask("predict", name, saved(json.dumps(SAMPLES), "samples.json")) == expected
    printed = list(csv.DictReader(io.StringIO(run("predict", name, saved(ROWS)).stdout)))
    assert [(row["label"], float(row["score"]), float(row["p(fraud)"])) for row in printed] == [
        (p["label"], p["score"], p["probabilities"]["fraud"]) for p in expected
    ]
    assert essence(ask("show", name)) == essence(before)


def test_predicted_csv_cannot_run_in_a_spreadsheet_or_a_terminal(run, saved, name):
    run("feed", name, saved([{"@x": n, "label": "=cmd()\x1b[2J"} for n in range(5)]))
    path = saved([{"ref": ref, "@x": 9} for ref in ("+1+1", "-5", "NA", 'a,"b"')])
    printed = run("predict", name, path, "--id", "ref", "--explain").stdout
    rows = list(csv.DictReader(io.StringIO(printed)))
    assert [row["ref"] for row in rows] == ["'+1+1", "-5", "NA", 'a,"b"']
    assert rows[0]["label"] == r"'=cmd()\x1b[2J"
    assert not rows[0]["contributions"].startswith("@")


def test_predictions_are_kept_for_their_labels_and_unknown_values_are_said(
    run, saved, server, name
):
    run("feed", name, saved(ROWS))
    path = saved([{"ref": f"00{n}", "amount": n, "zip": "se9"} for n in range(3)])
    assert "never seen 'zip=se9'" in run("predict", name, path, "--id", "ref", "--keep").stderr
    labels = [{"id": "002", "label": "fraud"}]
    reply = server.http.post(f"/v1/models/{name}/labels?wait=true", json=labels).json()
    assert reply["state"]["samples"] == 201


def test_parquet_with_lists_and_times_gives_one_state_by_every_way_in(ask, server, name, tmp_path):
    events = [
        {"at": f"2026-03-0{n % 7 + 1}T0{n % 9}:00:00", "tags": ["a", "b"][: n % 3], "v": [n, 0.5]}
        for n in range(30)
    ]
    samples = [{"features": event, "label": n % 2} for n, event in enumerate(events)]
    table = pa.Table.from_pylist([s["features"] | {"label": s["label"]} for s in samples])
    parquet.write_table(table, path := tmp_path / "events.parquet")
    posted = server.http.post(f"/v1/models/{name}-2/samples?wait=true", json=samples).json()
    uploaded = server.http.post(
        f"/v1/models/{name}-3/samples?wait=true",
        content=path.read_bytes(),
        headers={"Content-Type": "application/vnd.apache.parquet"},
    ).json()
    for state in (ask("feed", name, path), ask("evaluate", path), uploaded["state"]):
        assert essence(state) == essence(posted["state"])
    assert len(ask("predict", name, path)) == 30


def test_a_paused_model_is_fed_without_waiting(run, ask, saved, name):
    assert "paused" in run("feed", name, saved(ROWS), "--paused").stderr
    run("resume", name)
    assert eventually(lambda: ask("show", name)["samples"] == 200)


def test_a_bad_flag_is_wrong_usage(run, saved):
    assert "point or comma" in run("evaluate", saved(ROWS), "--decimal", "dot", status=2).stderr


@pytest.mark.parametrize("page", ["reference/files.md", "reference/samples.md"])
def test_the_examples_in_the_docs_run(page, server, tmp_path, name):
    script = "\n".join(examples(page, "sh")).replace("http://127.0.0.1:8421", server.url)
    prelude = f'dogvane() {{ "{sys.executable}" -m dogvane "$@"; }}\n'
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", prelude + script.replace("payments", name)],
        cwd=tmp_path,
        env=clean_environment(DOGVANE_URL=server.url, NO_PROXY="*"),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert server.http.get(f"/v1/models/{name}").json()["samples"] > 0


def test_the_block_in_the_docs_is_accepted(server, name):
    (code,) = examples("reference/samples.md", "python")
    exec(code.replace("http://127.0.0.1:8421", server.url).replace("sensors", name), {})
    assert eventually(lambda: server.http.get(f"/v1/models/{name}").json()["samples"]) == 1000


@pytest.mark.parametrize("twin", ["DOGVANE_TYPE", "DOGVANE_TYPES"])
def test_each_spelling_of_a_flag_has_its_twin(ask, saved, monkeypatch, twin):
    monkeypatch.setenv(twin, "zip=category")
    state = ask("evaluate", saved([{"zip": 3000, "label": 1}, {"zip": 4000, "label": 0}]))
    assert state["feature_names"] == ["zip=3000", "zip=4000"]


def test_quoted_amounts_and_spellings_of_a_value_are_learned_as_clean_ones(ask, name, tmp_path):
    def learned(command, amounts, countries):
        rows = (
            {"pay": {"sum": amount, "in": country}, "label": number % 2}
            for number, (amount, country) in enumerate(zip(amounts, countries, strict=True))
        )
        (path := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
        state = ask(*command, path, "--type", "pay.sum=number")
        return dict(zip(state["feature_names"], state["weights"], strict=True))

    clean = learned(["evaluate"], [9.5, 120, 14.25, 310], ["de", "nz", "de", "de"])
    for command in ["evaluate"], ["feed", name]:
        assert (
            learned(command, ["9.50", "120", 14.25, "310.00"], ["de", "nz", "DE", "DE "]) == clean
        )
