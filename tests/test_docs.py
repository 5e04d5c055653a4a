"""The README and the docs say what the product does."""

import dataclasses
import json
import re
import subprocess
import sys

import pytest

from dogvane.config import Config
from dogvane.formats.state import State
from dogvane.settings import Settings
from tests.support.checkout import ROOT, examples

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]


def example(page, language, holding, server):
    blocks = examples(page, language)
    return next(b for b in blocks if holding in b).replace("127.0.0.1:8421", server.url[7:])


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_readmes_first_example_visibly_learns(server):
    replies = run("bash", "-ec", example("../README.md", "sh", "curl", server)).splitlines()
    said = [json.loads(reply)["probability"] for reply in replies]
    assert said[0] < 0.25
    assert said[-1] > 0.9


def test_the_recipes_for_late_labels_print_what_they_say(start_server):
    script = "".join(examples("guides/late-labels.md", "python"))
    printed = run(sys.executable, "-c", script.replace("127.0.0.1:8421", start_server().url[7:]))
    assert printed.splitlines() == re.findall(r"^print.*  # (.*)", script, re.M)


def test_each_failure_names_a_test_that_exists():
    named = set(re.findall(r"`(test_\w+)`", (ROOT / "docs/guides/recovery.md").read_text()))
    code = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    assert len(named) > 20
    assert named <= set(re.findall(r"def (test_\w+)", code))


def test_every_setting_state_key_and_limit_is_documented():
    api, operations = (
        (ROOT / f"docs/{n}.md").read_text() for n in ("reference/http", "guides/production")
    )
    keys = Settings.__struct_fields__ + State.__struct_fields__
    assert [key for key in keys if f"`{key}`" not in api] == []
    limits = [f.name.replace("_", "-") for f in dataclasses.fields(Config) if "max_" in f.name]
    assert [flag for flag in limits if f"`--{flag}`" not in operations] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
