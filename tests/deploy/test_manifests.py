"""What can be told of the compose and Kubernetes files without an engine or a cluster."""

import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import kubernetes_validate

from dogvane.api.access import Right
from dogvane.api.server import ROUTES
from dogvane.cli.serve import command as serve
from dogvane.config import Config
from tests.deploy.files import DEPLOY, ROOT, dashboard, load, manifests, pod

OLDEST_KUBERNETES = "1.30"
VARIABLES = {"DOGVANE_" + option.opts[0][2:].replace("-", "_").upper() for option in serve.params}


def test_the_compose_file_fits_the_compose_specification():
    checker = [sys.executable, "-m", "check_jsonschema", "--builtin-schema=vendor.compose-spec"]
    run = subprocess.run([*checker, DEPLOY / "compose.yaml"], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout


def test_every_manifest_fits_the_kubernetes_schemas():
    kustomization = load("kubernetes/kustomization.yaml")
    (scripts,) = kustomization["configMapGenerator"]
    listed = {*kustomization["resources"], *scripts["files"], "kustomization.yaml"}
    assert listed == {path.name for path in (DEPLOY / "kubernetes").iterdir()}
    for one in manifests().values():
        kubernetes_validate.validate(one, OLDEST_KUBERNETES, strict=True)


def test_each_selector_picks_the_pods_that_it_is_named_for():
    objects = manifests()
    labels = {
        name: one["spec"]["template"]["metadata"]["labels"]
        for (kind, name), one in objects.items()
        if kind in ("Deployment", "StatefulSet")
    }
    for (kind, name), one in objects.items():
        if kind != "Namespace":
            selector = one["spec"].get("selector") or one["spec"]["podSelector"]
            assert selector.get("matchLabels", selector) == labels[name.split("-")[0]], (kind, name)


def test_every_variable_that_is_set_is_one_that_the_server_reads():
    read_by_launch = {"DOGVANE_REDIS_URL_FILE"}
    for file in ("image/Dockerfile", "compose.yaml", "kubernetes/dogvane.yaml"):
        used = set(re.findall(r"DOGVANE_\w+", (DEPLOY / file).read_text()))
        assert used
        assert used <= VARIABLES | read_by_launch, file


def test_no_service_sets_a_flag_through_the_variables_that_kubernetes_adds():
    linked = pod("Deployment", "dogvane").get("enableServiceLinks", True)
    services = [name for kind, name in manifests() if kind == "Service" and linked]
    added = {
        f"{name}_{ending}".replace("-", "_").upper()
        for name in services
        for ending in ("port", "service_host", "service_port")
    }
    assert not added & VARIABLES


def test_each_probe_asks_the_servers_port_for_a_route_that_needs_no_token():
    (container,) = pod("Deployment", "dogvane")["containers"]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    open_paths = {route.path for route in ROUTES if route.right is Right.NONE}
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        request = container[probe]["httpGet"]
        assert request["path"] in open_paths
        assert ports[request["port"]] == Config().port


def test_two_releases_never_run_together():
    assert manifests()["Deployment", "dogvane"]["spec"]["strategy"] == {"type": "Recreate"}


def test_no_file_lowers_the_stores_safety():
    for file in ("image/Dockerfile", "compose.yaml", "kubernetes/dogvane.yaml"):
        assert not re.search("MIN_REPLICAS|ACCEPT_LOSS", (DEPLOY / file).read_text())


def test_the_image_has_the_older_names_of_time_zones():
    assert re.search(r"apt-get install .*tzdata-legacy", (DEPLOY / "image/Dockerfile").read_text())


def test_compose_publishes_on_loopback_alone_and_never_the_store():
    services = load("compose.yaml")["services"]
    ports = {name: service.get("ports", []) for name, service in services.items()}
    assert ports.pop("valkey") == []
    assert all(port.startswith("127.0.0.1:") for some in ports.values() for port in some)


def test_every_path_that_compose_and_the_image_take_from_the_repository_exists():
    services = load("compose.yaml")["services"]
    mounts = [one.split(":")[0] for some in services.values() for one in some.get("volumes", [])]
    assert all((DEPLOY / source).exists() for source in mounts if source.startswith("."))

    build = services["dogvane"]["build"]
    dockerfile = DEPLOY / build["context"] / build["dockerfile"]
    copies = re.findall(r"^COPY (?!--from)(.+) \S+$", dockerfile.read_text(), re.M)
    sources = set(" ".join(copies).split())
    ignore_file = dockerfile.with_suffix(".dockerignore")
    assert sources == set(re.findall(r"^!(.+)", ignore_file.read_text(), re.M))
    assert [source for source in sources if not (ROOT / source).exists()] == []
    for link in filter(Path.is_symlink, (ROOT / "service").rglob("*")):
        assert any(link.resolve().is_relative_to((ROOT / one).resolve()) for one in sources), link


def test_the_image_tags_are_the_version_of_the_package():
    version = metadata.version("dogvane")
    assert load("compose.yaml")["services"]["dogvane"]["image"] == f"dogvane:{version}"
    assert load("kubernetes/kustomization.yaml")["images"][0]["newTag"] == version


def test_grafana_is_pointed_at_the_dashboard_and_at_prometheus():
    grafana = load("compose.yaml")["services"]["grafana"]
    (provider,) = load("grafana/provisioning/dashboards/dogvane.yaml")["providers"]
    assert f"./grafana/dashboards:{provider['options']['path']}:ro" in grafana["volumes"]
    (source,) = load("grafana/provisioning/datasources/prometheus.yaml")["datasources"]
    interval = load("prometheus/prometheus.yml")["global"]["scrape_interval"]
    assert source["jsonData"]["timeInterval"] == interval


def test_no_two_panels_share_an_id_or_a_place():
    panels = dashboard()["panels"]
    cells = [
        (x, y)
        for place in (panel["gridPos"] for panel in panels)
        for x in range(place["x"], place["x"] + place["w"])
        for y in range(place["y"], place["y"] + place["h"])
    ]
    assert len({panel["id"] for panel in panels}) == len(panels)
    assert len(set(cells)) == len(cells)
    assert max(x for x, _ in cells) == 23
