"""The dashboard in a real Grafana, against the demo. CI has no Grafana, and skips this."""

import contextlib
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest

from dogvane_client import Client
from tests.cli.terminals import Running
from tests.deploy.files import DEPLOY, dashboard
from tests.deploy.prometheus import filled, prometheus
from tests.support.api import gaussians, ok
from tests.support.servers import clean_environment, free_port
from tests.support.waiting import eventually


@contextlib.contextmanager
def scraped_demo(directory):
    """The demo's perceptron gives no probabilities, so a model that does learns beside it."""
    port = free_port()
    with Running("demo", "--port", port, "--rate", 2000) as demo:
        try:
            assert "live page" in demo.process.stdout.readline()
            with Client(f"127.0.0.1:{port}") as client:
                client.feed("beside", *gaussians(20_000), wait=True)
            with prometheus(directory, [port], token="none") as found:
                yield found
        finally:
            demo.process.terminate()
            demo.ends()


@contextlib.contextmanager
def grafana(program, directory, prometheus_url):
    """One that is provisioned from deploy/grafana, as in the compose file."""
    provisioning = shutil.copytree(DEPLOY / "grafana/provisioning", directory / "provisioning")
    for file in provisioning.rglob("*.yaml"):
        text = file.read_text().replace("http://prometheus:9090", prometheus_url)
        file.write_text(text.replace("/etc/grafana", str(DEPLOY / "grafana")))
    prefix, port = Path(program).resolve().parents[1], free_port()
    home = next(one for one in (prefix, prefix / "share/grafana") if (one / "conf").is_dir())
    environment = clean_environment(
        GF_PATHS_DATA=str(directory / "grafana"),
        GF_PATHS_PROVISIONING=str(provisioning),
        GF_LOG_MODE="console",
        GF_SERVER_HTTP_ADDR="127.0.0.1",
        GF_SERVER_HTTP_PORT=str(port),
        GF_AUTH_ANONYMOUS_ENABLED="true",
        GF_ANALYTICS_REPORTING_ENABLED="false",
        GF_ANALYTICS_CHECK_FOR_UPDATES="false",
        GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES="false",
        GF_PLUGINS_PREINSTALL_DISABLED="true",
    )
    with (
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=30) as http,
        subprocess.Popen([program, "server", f"--homepath={home}"], env=environment) as process,
    ):
        try:
            yield http
        finally:
            process.kill()


def test_grafana_loads_the_dashboard_and_every_panel_has_data(tmp_path):
    program = shutil.which("grafana") or pytest.skip("needs grafana")
    with scraped_demo(tmp_path) as (url, _), grafana(program, tmp_path, url) as http:

        def loaded():
            with contextlib.suppress(httpx.TransportError):
                return http.get("/api/dashboards/uid/dogvane").json().get("dashboard")

        def has_data(target):
            query = target | {"expr": filled(target["expr"]), "datasource": {"uid": "prometheus"}}
            body = {"from": "now-2m", "to": "now", "queries": [query]}
            (result,) = ok(http.post("/api/ds/query", json=body))["results"].values()
            columns = [one for frame in result["frames"] for one in frame["data"]["values"][1:]]
            return any(value is not None for column in columns for value in column)

        def empty():
            return [
                one["title"] for one in panels if not all(map(has_data, one.get("targets", ())))
            ]

        panels = eventually(loaded, seconds=90)["panels"]
        assert [one["title"] for one in panels] == [one["title"] for one in dashboard()["panels"]]
        with contextlib.suppress(AssertionError):
            eventually(lambda: not empty(), seconds=90, interval=2)
        assert empty() == []
