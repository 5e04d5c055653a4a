"""The README and the docs say what the product does."""

import json
import re
import runpy
import subprocess
import sys

import pytest

from dogvane.formats.state import State
from tests.support.checkout import ROOT, examples
from tests.support.servers import clean_environment, free_port

DOCS = ROOT / "docs"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(DOCS.rglob("*.md"))]


def run(*command, server, folder):
    """Run an example as it is printed, but against the test's own server."""
    *program, script = command
    result = subprocess.run(
        [*program, script.replace("127.0.0.1:8421", server.url.removeprefix("http://"))],
        cwd=folder,
        env=clean_environment(DOGVANE_URL=server.url, NO_PROXY="*"),
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr
    return result


def shell(script, **where):
    prelude = f'dogvane() {{ "{sys.executable}" -m dogvane "$@"; }}\n'
    return run("bash", "-euo", "pipefail", "-c", prelude + script, **where)


def test_the_fraud_tutorial_and_the_readme_do_what_they_say(start_server, tmp_path):
    where = {"server": start_server(), "folder": tmp_path}
    steps = examples("tutorials/fraud.md", "sh")
    data, backtest, feed, thresholds = (shell(step, **where).stdout for step in steps[:4])
    assert data.startswith("order,time,customer,terminal,amount,label,label_time\norder-0,")
    assert float(re.search(r"^auto .* s +([\d.]+)", backtest, re.M)[1]) > 0.5
    assert "awaiting a label" in feed
    assert 7 < float(re.search(r"^0\.3 +\d+ +([\d.]+)", thresholds, re.M)[1]) < 13

    # The README builds the same model under another name, so this one can answer for it.
    readme = examples("../README.md", "sh")[1].replace("cards", "payments").replace("example/", "")
    _, readme_feed, request = re.split(r"^(?=dogvane feed|curl)", readme, flags=re.M)
    assert readme_feed == steps[2]
    answer = json.loads(shell(request, **where).stdout)
    assert answer["probability"] > 0.4  # It varies with the hour and weekday of the run.
    assert any("This terminal had" in one.get("note", "") for one in answer["contributions"])

    results = [shell(step, **where) for step in steps[4:]]
    assert "".join(one.stderr for one in results) == ""
    _, flagged, live, labelled, case, harmed, undone, watched = (one.stdout for one in results)
    assert "order-6186,1," in flagged
    assert json.loads(live)["label"] == 1
    assert labelled in examples("tutorials/fraud.md", "text")
    assert "why it was flagged" in case
    before, after, repaired = map(int, re.findall(r"^\d+$", harmed + undone, re.M))
    assert after > 150
    assert repaired == pytest.approx(before, abs=5)
    assert re.search(r"^payments .* ok\ndogvane_average_precision", watched, re.M)


def test_the_angle_tutorial_agrees_with_the_theory(start_server, tmp_path):
    port = free_port()
    where = {"server": start_server("--redis-port", port), "folder": tmp_path}
    assert "13.1" in shell(*examples("tutorials/angle.md", "sh"), **where).stdout
    (script,) = examples("tutorials/angle.md", "python")
    printed = run(sys.executable, "-c", script.replace("6390", str(port)), **where).stdout
    assert float(re.search(r"root mean square: ([\d.]+)", printed)[1]) == pytest.approx(13.1, abs=3)


def test_the_example_of_late_labels_prints_what_it_says(server, name, tmp_path):
    (script,) = examples("guides/late-labels.md", "python")
    done = run(
        sys.executable, "-c", script.replace("payments", name), server=server, folder=tmp_path
    )
    assert done.stdout.splitlines() == re.findall(r"^print.*  # (.*)", script, re.M)


def test_the_generated_reference_is_current():
    filled = runpy.run_path(str(DOCS / "reference/generate.py"))["filled"]
    pages = {path.name: path.read_text() for path in (DOCS / "reference").glob("*.md")}
    assert "<!--generated:settings-->\n- `rule`" in pages["settings.md"]
    assert [name for name, page in pages.items() if filled(page) != page] == [], "make reference"


def test_every_key_of_the_state_is_documented():
    page = (DOCS / "reference/http.md").read_text()
    assert [key for key in State.__struct_fields__ if f"`{key}`" not in page] == []


def test_the_index_lists_every_page():
    listed = re.findall(r"\]\((.*?)\)", (DOCS / "README.md").read_text())
    assert sorted(DOCS / page for page in listed) == sorted(DOCS.glob("*/*.md"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
