import re
import runpy
from pathlib import Path

import pytest
from PIL import Image

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(str(DOCS / "experiments.py"))


def test_the_page_shows_exactly_the_pictures_that_the_script_draws(script):
    shown = re.findall(r"\]\(images/(.+?)\.png\)", (DOCS / "experiments.md").read_text())
    assert shown == [draw.__name__.replace("_", "-") for draw in script["EXPERIMENTS"]]
    assert all((DOCS / "images" / f"{name}.png").is_file() for name in shown)


def test_the_lectures_cases_are_redrawn(script, tmp_path):
    script["main"](tmp_path, script["EXPERIMENTS"][-3:])
    pictures = [Image.open(path) for path in tmp_path.iterdir()]
    assert [len(picture.getcolors()) > 50 for picture in pictures] == [True] * 3
