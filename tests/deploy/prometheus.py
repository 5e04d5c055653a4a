"""A real Prometheus, and what the dashboard asks of it."""

import contextlib
import re
import shutil
import subprocess

import httpx
import yaml

from tests.deploy.files import DEPLOY, dashboard, load
from tests.support.api import ok
from tests.support.servers import free_port
from tests.support.waiting import eventually

VARIABLES = {"$job": "dogvane", "$model": ".+", "$__rate_interval": "1m"}


def filled(expression):
    return re.sub(r"\$\w+", lambda variable: VARIABLES[variable[0]], expression)


def panel_queries():
    """Those of the panels, and what the menus of jobs and models are filled from."""
    board = dashboard()
    queries = [target["expr"] for panel in board["panels"] for target in panel.get("targets", ())]
    for menu in board["templating"]["list"]:
        if menu["type"] == "query":
            selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", menu["query"]).groups()
            queries.append(
                f"label_replace({selector}, 'x', 'y', '{label}', '.+') unless {selector}"
            )
    assert len(queries) > 20
    return [filled(one) for one in queries]


@contextlib.contextmanager
def prometheus(directory, ports, token):
    """One that runs the shipped configuration, faster. Gives its URL, and PromQL's values."""
    config, address = load("prometheus/prometheus.yml"), f"127.0.0.1:{free_port()}"
    config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
    (job,) = config["scrape_configs"]
    job["static_configs"] = [{"targets": [f"127.0.0.1:{port}" for port in ports]}]
    job["authorization"]["credentials_file"] = "token"
    (directory / "token").write_text(token)
    (directory / "prometheus.yml").write_text(yaml.safe_dump(config))
    shutil.copy(DEPLOY / "prometheus/alerts.yml", directory)
    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    command += [f"--web.listen-address={address}", "--log.level=warn"]

    def ready():
        assert process.poll() is None
        with contextlib.suppress(httpx.TransportError):
            return http.get("/-/ready").is_success

    def query(expression):
        found = ok(http.get("/api/v1/query", params={"query": expression}))["data"]["result"]
        return [float(series["value"][1]) for series in found]

    with (
        httpx.Client(base_url=f"http://{address}", trust_env=False, timeout=30) as http,
        subprocess.Popen(command, cwd=directory) as process,
    ):
        try:
            eventually(ready, seconds=60)
            yield f"http://{address}", query
        finally:
            process.kill()
