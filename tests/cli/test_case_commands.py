"""Labelling, listing and replaying cases from the command line, against the real server."""

import gzip
import json
import random
import time
from collections import Counter

import pytest

from dogvane.errors import InvalidInput
from dogvane_client import Client
from tests.support.history import START, expected, iso
from tests.support.waiting import eventually

DAY = 86_400
LATE = ["--time", "time", "--label-time", "label_time"]
CHARGEBACKS = ["--default-label", 0, "--label-ttl-seconds", 10 * DAY]


@pytest.fixture
def client(server):
    with Client(server.url) as client:
        yield client


@pytest.fixture
def payments(client, name):
    """A model with the open cases p0 to p4."""
    client.create(name)
    rows = [{"amount": n, "card": {"note": "\x1b[2J"}} for n in range(5)]
    client.predict(name, rows, ids=[f"p{n}" for n in range(5)])
    return name


@pytest.fixture
def history(tmp_path):
    """Thirty days of payments up to now, newest first. Large ones are charged back after 2 days."""
    draw, now, lines = random.Random(0), int(time.time()), []
    for n in range(600):
        when, amount = now - 3600 - n * DAY // 20, round(draw.expovariate(1 / 50), 2)
        came = amount > 110 and when + 2 * DAY < now
        label = f"1,{when + 2 * DAY}" if came else ","
        lines.append(f"o{n},{when},{amount},00{n % 7},{label}\n")
    (path := tmp_path / "history.csv").write_text("id,time,amount,zip,label,label_time\n")
    path.write_text(path.read_text() + "".join(lines))
    return path


def statuses(client, name):
    return [case["status"] for case in client.cases(name)]


def test_labels_are_corrected_withdrawn_and_voided(run, ask, client, payments):
    first = "id,label\np0,0\np1,0\np2,1\n"
    assert run("label", payments, "-", input=first).stdout == "Accepted 3 labels.\n"
    assert "1 corrected: p0" in run("label", payments, "p0", 1).stdout
    assert ask("label", payments, "-", input=first)["duplicate"] == ["p0", "p1", "p2"]
    assert ask("label", payments, "p1", 1, "--no-amend")["duplicate"] == ["p1"]
    assert ask("label", payments, "p0", 0, "--amend")["corrected"] == ["p0"]
    with pytest.raises(InvalidInput, match="the label is missing"):
        run("label", payments, "-", input="id,label\np0,\n")
    assert "of 2 cases" in run("label", payments, "-", "--withdraw", input="id\np1\np2\n").stdout
    assert run("label", payments, "p3", "--void").stdout == "Voided 1 case.\n"
    assert statuses(client, payments) == ["labelled", "open", "open", "void", "open"]
    run("label", payments, "misspelled.csv", "--withdraw", status=1)
    assert ask("refit", payments)["labels"]["refitted_at"]


@pytest.mark.parametrize(
    "wrong",
    [
        [],
        ["--void"],
        ["p0", 1, "--void"],
        ["p0", "--void", "--withdraw"],
        ["--complete-through=soon"],
    ],
)
def test_label_refuses_flags_that_make_no_sense(run, name, wrong):
    run("label", name, *wrong, status=2)


def test_labels_can_be_declared_complete_without_a_file(ask, payments):
    assert ask("label", payments, "--complete-through", "now")["state"]["labels"][
        "complete_through"
    ]


def test_one_case_is_shown_as_text_and_erased(run, ask, client, payments):
    client.label(payments, [("p1", 0)])
    client.label(payments, [("p1", 1)], wait=True)
    assert ask("cases", payments, "--id", "p1") == client.case(payments, "p1")
    shown = run("cases", payments, "--id", "p1").stdout
    assert "labelled 1, at " in shown.partition("replaced")[0]
    assert "labelled 0, at " in shown.partition("replaced")[2]
    assert "\x1b" not in shown
    run("cases", payments, "--erase", status=2)
    assert ask("cases", payments, "--id", "p1", "--erase") == {"erased": "p1"}
    assert "p1" in run("cases", payments, "--id", "p1", status=1).stderr


def test_the_file_of_cases_is_read_by_evaluate_and_feed(run, ask, client, payments, tmp_path):
    client.label(payments, [("p0", 0), {"id": "p1", "label": 1, "weight": 2}])
    client.void(payments, "p2", wait=True)
    path = tmp_path / "cases.jsonl.gz"
    assert "(2 labelled, 2 open), and left out 1 void" in run("cases", payments, path).stderr
    assert gzip.decompress(path.read_bytes()) == run("cases", payments).stdout_bytes
    assert ask("cases", payments) == list(client.cases(payments))
    assert json.loads(run("cases", payments, "--status", "void").stdout)["id"] == "p2"
    run("cases", payments, tmp_path / "cases.csv", status=2)

    assert ask("evaluate", path, *LATE, "--like", payments)["samples"] == 2
    assert ask("evaluate", path, "--skip-unlabelled")["samples"] == 2
    run("feed", copy := f"{payments}-b", path, *LATE, "--id", "id")
    kept = ("id", "time", "status", "label", "weight")
    originals = [case for case in client.cases(payments) if case["status"] != "void"]
    for original, copied in zip(originals, client.cases(copy), strict=True):
        assert [copied[key] for key in kept] == [original[key] for key in kept]


def test_a_dry_run_counts_the_cases_that_would_pass_their_deadline(run, client, payments):
    before = client.state(payments)["settings"]
    said = run("patch", payments, "--label-ttl-seconds", 0.001, "--default-label", 0, "--dry-run")
    assert "label_ttl_seconds" in said.stdout
    assert "5 cases would pass the deadline" in said.stdout
    assert client.state(payments)["settings"] == before


def test_an_import_lists_what_it_changed_and_brings_back_the_cases(run, client, payments):
    backup = run("export", payments).stdout_bytes
    assert "cases" not in json.loads(run("export", payments, "--no-cases").stdout)
    client.patch(payments, threshold=0.2)
    client.erase_case(payments, "p0")
    said = run("import", payments, "-", input=backup).stdout
    assert said.splitlines()[-1].split() == ["threshold", "0.2", "0.5"]
    assert statuses(client, payments) == ["open"] * 5


def test_a_warm_start_leaves_recent_cases_open_and_may_be_repeated(run, ask, client, name, history):
    command = ["feed", name, history, *LATE, "--id", "id", *CHARGEBACKS]
    state = ask(*command)
    cases = list(client.cases(name))
    assert [case["id"] for case in cases] == [f"o{n}" for n in reversed(range(600))]
    assert {case["status"] for case in cases[:390]} == {"labelled", "default"}
    assert {case["status"] for case in cases[410:]} == {"labelled", "open"}
    assert Counter(statuses(client, name))["labelled"] == history.read_text().count(",1,")
    assert cases[-1]["features"]["zip"] == "000"
    small, large = client.predict(name, [{"amount": 10}, {"amount": 250}])
    assert small["probability"] < 0.1 < 0.5 < large["probability"]
    assert "had 600 of these cases already" in run(*command).stderr
    assert client.state(name)["samples"] == state["samples"]
    assert ask("label", name, "o0", 1)["accepted"] == 1


def test_a_delay_holds_back_the_newest_labels_and_rows_need_no_ids(run, client, name):
    now = int(time.time())
    days = [9, 8, 8, 1]
    rows = "at,size,label\n" + "".join(f"{now - n * DAY},{n},{n % 2}\n" for n in days)
    for _ in range(2):
        said = run("feed", name, "-", "--time", "at", "--label-delay", "7d", input=rows).stderr
        assert "left out 1 label not due yet" in said
        assert statuses(client, name) == ["labelled"] * 3 + ["open"]


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        ("a,2026-01-02,2,1,2026-01-03", "line 3: the id 'a' is on line 2 too"),
        ("b,2199-01-02,2,,", "line 3, column 'time': this time is in the future"),
        ("b,2026-01-02,2,1,2026-01-01", "line 3"),
        ("b,2026-01-02,2,1,someday", "line 3"),
    ],
)
def test_a_history_with_a_bad_row_sends_nothing(run, client, name, row, fault):
    rows = f"id,time,size,label,label_time\na,2026-01-01,1,0,2026-01-02\n{row}\n"
    with pytest.raises(InvalidInput, match=fault):
        run("feed", name, "-", *LATE, "--id", "id", input=rows)
    assert name not in [model["name"] for model in client.models()]


def test_an_entitys_history_is_shown_and_erased(run, ask, client, name):
    run("create", name, "--time", "at", "--entities", "customer")
    event = {"at": "2026-03-01T10:00:00Z", "customer": 7, "amount": 20}
    client.predict(name, [event, event], ids=["a", "b"])
    assert ask("entity", name, "customer", 7) == client.entity(name, "customer", 7)
    shown = run("entity", name, "customer", 7).stdout.splitlines()
    assert next(line for line in shown if line.startswith("events")).split()[-1] == "2.0"
    run("entity", name, "customer", 7, "--erase")
    run("entity", name, "customer", 7, status=1)


def entity_file(path, delay):
    """Events in order, and their labels. Two customers keep coming back."""
    draw = random.Random(0)
    rows = [
        {"time": iso(START + 600 * n), "customer": draw.choice("ab"), "amount": draw.randrange(99)}
        for n in range(70)
    ]
    labels = [int(draw.random() < 0.3) for _ in rows]
    lines = [
        f"e{n},{row['time']},{row['customer']},{row['amount']},{y},{iso(START + 600 * n + delay)}\n"
        for n, (row, y) in enumerate(zip(rows, labels, strict=True))
    ]
    path.write_text("id,time,customer,amount,label,label_time\n" + "".join(lines))
    return rows, labels


@pytest.mark.parametrize("delay", [0, 1200, 9100])
def test_a_replayed_label_reaches_the_histories_at_its_own_time(run, client, name, tmp_path, delay):
    rows, labels = entity_file(path := tmp_path / "events.csv", delay)
    run("feed", name, path, *LATE, "--id", "id", "--entities", "customer")
    cases = list(client.cases(name))
    assert len(cases) == len(rows)
    for at, case in enumerate(cases):
        known = [(rows[n], labels[n] if 600 * (at - n) >= delay else None) for n in range(at)]
        reference = expected(rows[at], known, ["customer"])
        assert case["history"] == pytest.approx(reference, abs=1e-4)


@pytest.mark.parametrize("late", [["--ignore", "label_time"], ["--label-time", "label_time"]])
def test_a_model_that_a_backtest_saved_has_its_histories(run, client, name, tmp_path, late):
    entity_file(path := tmp_path / "events.csv", 60)
    flags = ["--time", "time", "--id", "id", "--entities", "customer", *late]
    run("evaluate", path, *flags, "--save", tmp_path / "model.json")
    run("import", name, tmp_path / "model.json")
    labels = [client.entity(name, "customer", value)["labels"]["90d"] for value in "ab"]
    assert sum(labels) == pytest.approx(70, abs=0.3)


@pytest.mark.parametrize("before", ["pause", "predict"])
def test_a_history_is_learned_whatever_the_model_was_doing(run, client, name, history, before):
    for model in (name, plain := name + "-plain"):
        run("create", model, *CHARGEBACKS)
        if model == name and before == "pause":
            run("pause", name)
        elif model == name:
            client.predict(name, {"amount": 1}, id="live")
        run("feed", model, history, *LATE, "--id", "id")
    run("resume", name)
    eventually(lambda: client.state(name)["samples"] >= client.state(plain)["samples"] > 350)


def test_cases_that_have_left_are_not_replayed_twice(run, client, name, history):
    flags = [*LATE, "--id", "id", *CHARGEBACKS, "--keep-cases-seconds", 15 * DAY]
    run("feed", name, history, *flags)
    eventually(lambda: client.state(name)["labels"]["kept"] < 320)
    assert "replayed 0 cases" in run("feed", name, history, *flags).stderr


def test_a_replayed_id_with_other_features_is_refused(run, client, name):
    rows = "id,time,amount,label\na,2026-03-01,{},{}\n"
    run("feed", name, "-", "--time", "time", "--id", "id", input=rows.format(5, 0))
    again = run(
        "feed", name, "-", "--time", "time", "--id", "id", input=rows.format(9, 1), status=1
    )
    assert "'a' was already predicted" in again.stderr
    assert client.case(name, "a")["label"] == 0
