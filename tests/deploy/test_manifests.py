"""What can be told of the compose and Kubernetes files without an engine or a cluster."""

import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from dogvane.cli.serve import command as serve
from tests.deploy.files import DEPLOY, ROOT, dashboard, load, manifests, pod

OLDEST_KUBERNETES = "1.30"


def check_compose(path):
    checker = [sys.executable, "-m", "check_jsonschema", "--builtin-schema=vendor.compose-spec"]
    return subprocess.run([*checker, path], capture_output=True, text=True)


def test_the_compose_file_fits_the_compose_specification():
    run = check_compose(DEPLOY / "compose.yaml")
    assert run.returncode == 0, run.stdout


def test_a_misspelt_compose_key_is_caught(tmp_path):
    compose = load("compose.yaml")
    compose["services"]["valkey"]["readonly"] = True
    (tmp_path / "compose.yaml").write_text(yaml.safe_dump(compose))
    run = check_compose(tmp_path / "compose.yaml")
    assert run.returncode == 1
    assert "'readonly'" in run.stdout


def test_every_manifest_fits_the_kubernetes_schemas():
    listed = {*load("kubernetes/kustomization.yaml")["resources"], "kustomization.yaml"}
    assert listed == {path.name for path in (DEPLOY / "kubernetes").iterdir()}
    for one in manifests().values():
        kubernetes_validate.validate(one, OLDEST_KUBERNETES, strict=True)


@pytest.mark.parametrize("fault", [{"readynessProbe": {}}, {"ports": [{"containerPort": "http"}]}])
def test_a_misspelt_or_mistyped_kubernetes_field_is_caught(fault):
    deployment = manifests()["Deployment", "dogvane"]
    deployment["spec"]["template"]["spec"]["containers"][0] |= fault
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(deployment, OLDEST_KUBERNETES, strict=True)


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
    flags = {"DOGVANE_" + option.opts[0][2:].replace("-", "_").upper() for option in serve.params}
    read_by_launch = {"DOGVANE_REDIS_URL_FILE"}
    for file in ("image/Dockerfile", "compose.yaml", "kubernetes/dogvane.yaml"):
        used = set(re.findall(r"DOGVANE_\w+", (DEPLOY / file).read_text()))
        assert used
        assert used <= flags | read_by_launch, file


def test_the_service_cannot_set_the_port_flag_through_the_environment():
    assert pod("Deployment", "dogvane")["enableServiceLinks"] is False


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
