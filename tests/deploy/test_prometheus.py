"""The dashboard, the alerts and the manual, against promtool and a real Prometheus."""

import contextlib
import itertools
import math
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.deploy.files import DEPLOY, ROOT, alerts, dashboard
from tests.deploy.prometheus import filled, panel_queries, prometheus
from tests.support.api import Remote, block_of, gaussians, ok, owned
from tests.support.checkout import lacking
from tests.support.waiting import eventually

UNIT_TESTS = Path(__file__).with_name("alert_cases.yml")
MANUAL = ROOT / "docs/guides/monitoring.md"


@pytest.fixture(autouse=True)
def _needs_prometheus():
    if not (shutil.which("prometheus") and shutil.which("promtool")):
        lacking("prometheus and promtool")


def promtool(*words, given=None):
    """What it finds wrong."""
    run = subprocess.run(["promtool", *words], input=given, capture_output=True, text=True)
    return run.stdout + run.stderr if run.returncode else ""


def test_promtool_passes_the_rules_and_the_configurations():
    folder = DEPLOY / "prometheus"
    assert not promtool("check", "rules", "--lint=all", "--lint-fatal", folder / "alerts.yml")
    for file in ("prometheus.yml", "kubernetes.yml"):
        assert not promtool("check", "config", "--syntax-only", folder / file)


@pytest.mark.slow
def test_the_alerts_fire_when_they_should_and_not_otherwise():
    assert not promtool("test", "rules", UNIT_TESTS)


def test_the_cases_notice_any_alert_that_is_taken_away(tmp_path):
    cases = yaml.safe_load(UNIT_TESTS.read_text()) | {"rule_files": ["alerts.yml"]}
    (tmp_path / "cases.yml").write_text(yaml.safe_dump(cases))
    (tmp_path / "alerts.yml").write_text("groups: []")
    faults = promtool("test", "rules", tmp_path / "cases.yml")
    assert [rule["alert"] for rule in alerts() if rule["alert"] not in faults] == []


def test_every_alert_says_what_to_do_and_is_in_the_manual():
    assert all(rule["annotations"]["action"] and rule["labels"]["severity"] for rule in alerts())
    rows = re.findall(r"^\| (\w+) \| (`Dogvane.*?) \|", MANUAL.read_text(), re.M)
    listed = {name: severity for severity, cell in rows for name in re.findall(r"\w+", cell)}
    assert listed == {rule["alert"]: rule["labels"]["severity"] for rule in alerts()}


def test_two_replicas_are_scraped_under_load_and_every_query_has_data(
    start_redis, start_server, tmp_path
):
    store = start_redis()
    flags = ["--redis-url", store.url, "--token=w", "--read-token=r", "--checkpoint-seconds=0.2"]
    replicas = [start_server(*flags, wait=False) for _ in range(2)]
    for replica in replicas:
        replica.await_ready().http.headers["Authorization"] = "Bearer w"
    models = [Remote(replica, name) for replica, name in zip(replicas, "ab", strict=True)]
    models[0].create(rule="normalized", bias=False)
    models[1].create(classes=["no", "yes"])
    eventually(lambda: [len(owned(replica)) for replica in replicas] == [1, 1])
    seeds = itertools.count()

    def load_once(turn=0.0):
        for model, label in zip(models, (0, "no"), strict=True):
            seed = next(seeds)
            model.learn(block_of(*gaussians(5000, seed=seed, turn=turn)))
            ok(model.post("/predict", {"id": seed, "features": [1, 2]}))
            ok(model.post("/labels", {"id": seed, "label": label}), 202)

    with prometheus(tmp_path, [one.port for one in replicas], token="r") as (_, query):

        def unanswered(expressions, turn=0.0):
            load_once(turn)
            return [one for one in expressions if not any(map(math.isfinite, query(one)))]

        def await_data(expressions, turn=0.0):
            with contextlib.suppress(AssertionError):
                eventually(lambda: not unanswered(expressions, turn), seconds=60, interval=0.2)
            assert unanswered(expressions, turn) == []

        load_once()
        ok(models[1].post("/refit"))
        await_data(["sum(up) == 2", "count(dogvane_samples_total > 20000) == 2", *panel_queries()])
        assert query("ALERTS{alertstate='firing'}") == []
        assert unanswered(["dogvane_no_such_series"])

        store.redis.xadd(models[1].stream, {"features": "not JSON", "label": 1})
        firing = "ALERTS{alertstate='firing', alertname='%s', model='%s'}"
        marks = [filled(one["expr"]) for one in dashboard()["annotations"]["list"]]
        await_data(
            [firing % ("DogvaneDrift", "a"), firing % ("DogvaneEntriesRejected", "b"), *marks],
            turn=math.pi / 2,
        )

        used = " ".join([*(rule["expr"] for rule in alerts()), *panel_queries()])
        names = set(re.findall(r"\b(?:dogvane|process)_\w+", used))
        assert {name for name in names if not query(name)} <= exported(replicas[0])

        total = sum(model.get()["samples"] for model in models)
        eventually(lambda: query("sum(dogvane_samples_total)") == [total], interval=0.1)

    for replica in replicas:
        assert not promtool("check", "metrics", given=replica.http.get("/metrics").text)
    assert promtool("check", "metrics", given="# TYPE samples counter\nsamples 1\n")


def test_the_manual_lists_every_series(server):
    ours = {name for name in exported(server) if re.fullmatch(r"dogvane_\w+(?<!_created)", name)}
    listed = re.findall(r"^- `(\w+)", (ROOT / "docs/reference/series.md").read_text(), re.M)
    assert {f"dogvane_{name}" for name in listed} == ours


def exported(server):
    """Those too that have no series while all is well."""
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    return {one.name + "_total" * (one.type == "counter") for one in families}
