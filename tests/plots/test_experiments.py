"""docs/background/experiments.md shows what its script draws and prints today."""

import re
import runpy

import numpy as np
import pytest
from PIL import Image

from tests.support.checkout import ROOT

pytestmark = pytest.mark.slow

DOCS = ROOT / "docs"
PAGE = (DOCS / "background/experiments.md").read_text()


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(str(DOCS / "background/experiments.py"))


def test_the_page_shows_exactly_the_pictures_that_the_script_draws(script):
    shown = re.findall(r"\]\(../images/(.+?)\.png\)", PAGE)
    assert shown == [draw.__name__.replace("_", "-") for draw in script["EXPERIMENTS"]]


def test_the_computed_figures_are_those_of_the_page(script):
    law, cell = script["stationary_law"], script["cell"]
    for eta in (0.5, 0.1, 0.02):
        computed = cell((law(1, eta).angle_sd, law(1, eta).error))
        assert re.search(rf"^\| {eta} \|.* {re.escape(computed)}$", PAGE, re.M)
    for eta in (1, 0.1, 0.02):
        found = law(1, eta)
        assert re.search(
            rf"^\| {eta} \| {found.spectral_gap:.3g} \|.*\| {found.mixing_samples:,} \|", PAGE, re.M
        )


def test_the_lectures_cases_show_what_the_page_says(script, tmp_path, monkeypatch):
    scope, fit, results = script["main"].__globals__, script["fit"], []

    def recorded(*arguments, **options):
        results.append(fit(*arguments, **options))
        return results[-1]

    monkeypatch.setitem(scope, "fit", recorded)
    script["main"](tmp_path, script["EXPERIMENTS"][-3:])
    *starts, small, middling, large, overlapping = results

    assert [one.mistakes for one in (*starts, small, middling, large)] == [0] * 9
    ends = [one.path.weights[-1] / np.linalg.norm(one.path.weights[-1]) for one in starts[:3]]
    assert min(np.linalg.norm(ends[at] - ends[at - 1]) for at in range(3)) > 0.05
    assert small.steps > 5 * middling.steps
    assert max(large.path.mistakes) > large.path.mistakes[0]
    assert (overlapping.steps, len(overlapping.witnesses)) == (200, 4)
    assert 0 < overlapping.mistakes < max(overlapping.path.mistakes[overlapping.best_step :])
    drawn = list(tmp_path.iterdir())
    assert len(drawn) == 3
    for path in drawn:
        assert Image.open(path).size == Image.open(DOCS / "images" / path.name).size
