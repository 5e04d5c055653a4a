"""The files under deploy/, as the tests read them."""

import json

import yaml

from tests.support.checkout import ROOT

DEPLOY = ROOT / "deploy"


def load(path):
    return yaml.safe_load((DEPLOY / path).read_text())


def manifests():
    """Every Kubernetes object that the kustomization lists, by kind and name."""
    return {
        (one["kind"], one["metadata"]["name"]): one
        for file in load("kubernetes/kustomization.yaml")["resources"]
        for one in yaml.safe_load_all((DEPLOY / "kubernetes" / file).read_text())
    }


def pod(kind, name):
    return manifests()[kind, name]["spec"]["template"]["spec"]


def dashboard():
    return json.loads((DEPLOY / "grafana/dashboards/dogvane.json").read_text())


def alerts():
    return [rule for group in load("prometheus/alerts.yml")["groups"] for rule in group["rules"]]
