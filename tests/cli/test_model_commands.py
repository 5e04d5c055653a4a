"""The commands that manage and follow models, against the real server."""

import json
import shlex
import signal

import pytest
import redis

from dogvane_client import Client
from tests.cli.terminals import Running
from tests.clients.relay import Nobody, Relay, answer, refusal
from tests.support.api import essence, gaussians
from tests.support.checkout import examples
from tests.support.waiting import eventually

X, Y = gaussians(500)
SLY = "\x1b]0;owned\x07[bold]a[/bold]"
SLY_SHOWN = r"\x1b]0;owned\x07[bold]a[/bold]"


@pytest.fixture
def client(server):
    with Client(server.url) as client:
        yield client


def test_create_list_show_and_delete(run, ask, client, name):
    made = ask("create", name, "--rule", "normalized", DOGVANE_NO_BIAS="1", DOGVANE_ETA="0.1")
    assert {"rule": "normalized", "eta": 0.1, "bias": False}.items() <= made["settings"].items()
    assert "0 learned" in run("create", name, "--eta", "0.1").stdout
    assert "eta" in run("create", name, "--eta", "0.2", status=1).stderr
    state = client.feed(name, X, Y, wait=True)["state"]
    assert essence(ask("show", name)) == essence(state)
    assert name in [model["name"] for model in ask("models")["models"]]
    row = next(line for line in run("models").stdout.splitlines() if line.startswith(name))
    ranking, error = state["metrics"]["average_precision"], state["error"]["rolling"]
    assert row.split()[1:5] == ["normalized", "500", f"{ranking:.3f}", f"{error:.1%}"]
    assert ask("delete", name) == {"deleted": name}
    failed = run("show", name, "--json", status=1)
    assert (failed.stdout, failed.stderr.count("\n")) == ("", 1)
    assert failed.stderr.startswith("dogvane: ")


def test_models_are_in_natural_order_and_can_be_filtered_by_trouble(run, ask, client, name):
    healthy = client.create(name)
    silent = {"warnings": ["labels have stopped coming"], "warning_codes": ["labels_silent"]}
    models = [healthy | {"name": name} for name in ("Zed", "m10", "m2")]
    models.append(healthy | silent | {"name": "m9"})
    with Relay(otherwise=answer({"models": models, "unreadable": [], "next": None})) as stage:
        rows = [line.split() for line in run("models", url=stage.url).stdout.splitlines()[1:]]
        narrowed = run("models", "--attention", url=stage.url)
        (only,) = ask("models", "--attention", url=stage.url)["models"]
    assert [row[0] for row in rows] == ["m2", "m9", "m10", "Zed"]
    assert [row[-1] for row in rows] == ["ok", "labels_silent", "ok", "ok"]
    assert (len(narrowed.stdout.splitlines()), only["name"]) == (2, "m9")
    assert narrowed.stderr == "warning: m9: labels have stopped coming\n"


def test_patch_changes_only_what_it_is_given(run, ask, client, name):
    before = ask("create", name, "--rule", "normalized", "--anneal", "100", "--window", 50)
    client.feed(name, X, Y)
    state = ask("patch", name, "--eta", 0.2, "--type", "zip=category")
    assert state["settings"] == before["settings"] | {"eta": 0.2, "types": {"zip": "category"}}
    assert abs(ask("patch", name, "--reference", "-1,0")["angle"]) > 2
    assert ask("patch", name, "--reference", "current")["angle"] == pytest.approx(0, abs=1e-6)
    assert "anneal" not in ask("patch", name, "--anneal", "off")["settings"]
    assert "threshold" in run("patch", name, "--threshold", 2, status=1).stderr
    assert "give a setting" in run("patch", name, status=2).stderr
    assert "--rule" in run("patch", name, "--rule", "auto", status=2).stderr
    assert client.state(name)["version"] == len(Y) + 4


def test_show_gives_each_part_in_full_and_users_text_as_text(run, ask, server, client, name):
    client.feed(name, [({SLY: x}, SLY + "ab"[t]) for x, t in zip(X[:, 0], Y, strict=True)])
    with redis.Redis(unix_socket_path=server.socket_path) as store:
        store.xadd(f"dogvane:{{{name}}}:samples", {"features": SLY, "label": 1})
    eventually(lambda: client.rejected(name))
    assert ask("show", name, "--weights") == client.weights(name)
    assert ask("show", name, "--history") == client.history(name)
    assert ask("show", name, "--rejected") == {"rejected": client.rejected(name)}
    assert SLY_SHOWN in run("show", name).stdout
    assert f"  {SLY_SHOWN}\n" in run("show", name, "--weights").stdout
    assert "not valid JSON" in run("show", name, "--rejected").stdout
    rows = run("show", name, "--history").stdout.splitlines()
    assert len(rows) == 1 + len(client.history(name)["points"]) > 1
    run("show", name, "--weights", "--history", status=2)


def test_a_snapshot_undoes_bad_labels(run, ask, client, name):
    good = client.feed(name, X, Y, wait=True)["state"]
    assert ask("snapshot", name) == {"snapshots": []}
    taken = ask("snapshot", name, "good")
    run("snapshot", name, "good", status=1)
    assert run("snapshot", name).stdout.splitlines()[1].split()[:2] == ["good", "500"]
    assert ask("snapshot", name) == {"snapshots": [taken]}
    assert client.feed(name, X, 1 - Y, wait=True)["state"]["weights"] != good["weights"]
    assert ask("restore", name, "good")["weights"] == good["weights"]
    run("snapshot", name, "--delete", status=2)
    run("snapshot", name, "good", "--delete")
    assert "good" in run("restore", name, "good", status=1).stderr


def test_an_exported_model_goes_on_as_the_original(run, ask, client, name, tmp_path):
    client.feed(name, X, Y, wait=True)
    file = tmp_path / "model.json"
    file.write_text("an older backup")
    file.chmod(0o600)
    run("export", "absent", file, status=1)
    assert file.read_text() == "an older backup"
    assert ask("export", name, file)["bytes"] == file.stat().st_size
    assert (file.stat().st_mode & 0o777, list(tmp_path.iterdir())) == (0o600, [file])
    run("import", f"{name}-a", file)
    run("import", f"{name}-b", "-", input=run("export", name).stdout_bytes)
    ends = [client.feed(name + end, -X, Y, wait=True)["state"] for end in ("", "-a", "-b")]
    assert ends[0]["weights"] == ends[1]["weights"] == ends[2]["weights"]
    assert "cannot read" in run("import", name, tmp_path / "absent", status=1).stderr
    assert "cannot write" in run("export", name, tmp_path / "no/where", status=1).stderr
    run("import", name, "-", input="not JSON", status=1)


def test_failures_are_one_sentence(run):
    with Nobody() as nobody:
        said = run("models", "--url", nobody.url, "--retry-seconds", 0, status=1).stderr
    assert said.startswith(f"dogvane: cannot reach {nobody.url}: the connection was refused")
    with Relay(otherwise=refusal(401, "unauthorized", SLY)) as stage:
        said = run("models", "--url", stage.url, status=1).stderr
    assert said == f"dogvane: {SLY_SHOWN} (give it with --token or DOGVANE_TOKEN)\n"


def test_a_model_that_cannot_be_read_is_not_left_out_of_the_list(run):
    page = {"models": [], "unreadable": [{"name": "m", "problem": "it is corrupt"}], "next": None}
    with Relay(otherwise=answer(page)) as stage:
        assert run("models", "--url", stage.url).stderr == "warning: m: it is corrupt\n"


@pytest.mark.parametrize(("reply", "status"), [("n", 1), ("y", 0)])
def test_delete_asks_first_on_a_terminal(server, client, name, reply, status):
    client.feed(name, X, Y, wait=True)
    with Running("delete", name, "--url", server.url, terminal=True) as delete:
        delete.shows("which has learned 500 samples?")
        delete.type(reply + "\n")
        assert delete.ends() == status
    assert (name in [model["name"] for model in client.models()]) == (reply == "n")


def test_watch_logs_states_and_alarms_until_the_model_is_deleted(server, client, name):
    client.create(name, rule="normalized", bias=False)
    features, labels = gaussians(30_000)
    features[20_000:] = features[20_000:, ::-1]
    with Running("watch", name, "--url", server.url) as watch:
        lines = iter(watch.process.stdout)
        assert next(lines).startswith("samples 0 ")
        client.feed(name, features, labels)
        assert next(line for line in lines if "drift" in line).startswith("drift alarm 1 at sample")
        client.delete(name)
        assert watch.ends() == 0
        assert "was deleted" in watch.shown


def test_watch_ends_quietly_when_its_reader_has_gone(server, client, name):
    client.create(name)
    with Running("watch", name, "--json", "--url", server.url) as watch:
        assert json.loads(watch.process.stdout.readline())["version"] == 0
        watch.process.stdout.close()
        client.feed(name, X, Y)
        watch.ends()
        assert watch.shown == ""


def test_watch_redraws_on_a_terminal_and_leaves_it_as_it_was(server, client, name):
    client.create(name)
    with Running("watch", name, "--url", server.url, terminal=True) as watch:
        watch.shows("0 learned")
        client.feed(name, [{SLY: x} for x in X[:, 0]], Y)
        watch.shows(SLY_SHOWN)
        watch.process.send_signal(signal.SIGINT)
        assert watch.ends(30) == 0
    assert "\x1b]" not in watch.shown
    assert "500 learned" in watch.shown.rpartition("\x1b[?25h")[2]
    assert watch.shown.count("\x1b[?25l") == watch.shown.count("\x1b[?25h") == 1


def test_the_manuals_examples_run(run, client, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    session = "".join(
        examples("reference/cli.md", "console") + examples("guides/recovery.md", "console")
    )
    for line in session.replace("payments", name).replace("trial", f"{name}-b").splitlines():
        piped = None
        for command in line.removeprefix("$ ").split(" | "):
            program, *arguments = shlex.split(command)
            assert program == "dogvane"
            piped = run(*arguments, input=piped).stdout_bytes
    assert client.state(name)["settings"]["types"] == {"zip": "category"}
