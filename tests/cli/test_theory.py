import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from dogvane.cli import cli
from tests.support.servers import clean_environment


def run(*flags, status=0):
    result = CliRunner().invoke(cli, ["theory", *map(str, flags)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_json_has_the_figures():
    shown = json.loads(run("--separation", 1, "--eta", 0.1, "--json").stdout)
    keys = ("angle_sd", "error", "bayes_error", "spectral_gap", "mixing_samples")
    figures = [0.2291, 0.16516, 0.15866, 0.01816, 126]
    assert [shown[key] for key in keys] == pytest.approx(figures, rel=1e-3)


def test_an_excess_gives_the_largest_rate_and_its_law():
    text = run("--separation", 1, "--excess", 0.01, "--features", 16).stdout
    assert "0.011, the largest for an excess of 0.01" in text
    assert "excess        0.00995" in text


def test_a_plot_lays_the_law_over_a_simulation(tmp_path, monkeypatch):
    monkeypatch.setattr("dogvane.plots.law.MOST_VALUES", 5_000_000)
    result = run("--separation", 1, "--eta", 0.02, "--features", 16, "--plot", tmp_path / "law.svg")
    assert not result.stderr
    assert "simulated, " in (tmp_path / "law.svg").read_text()


def test_a_law_too_slow_to_simulate_is_drawn_alone_with_a_warning(tmp_path):
    result = run("--separation", 1, "--eta", 1e-8, "--plot", tmp_path / "law.svg", "--json")
    assert "too slowly to simulate" in json.loads(result.stdout)["warnings"][0]
    assert "simulated, " not in (tmp_path / "law.svg").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--separation 1", "either --eta or --excess"),
        ("--separation 1 --eta 0.1 --excess 0.1", "either --eta or --excess"),
        ("--separation nan --eta 0.1", "from 0 to 10, not nan"),
        ("--separation 1e6 --eta 0.1", "the weights stop moving"),
        ("--separation 1 --eta 1 --plot /no/such/law.png", "there is no folder"),
        ("--separation 1 --eta 0", "from 1e-9 to 1e6"),
        ("--separation 1 --excess 5", "a share of the samples"),
        ("--separation 1 --eta 0.1 --features 1", "from 2 to"),
    ],
)
def test_odd_flags_are_wrong_usage(flags, message):
    assert message in run(*flags.split(), status=2).stderr


def test_without_matplotlib_only_a_plot_fails_and_says_what_to_install(tmp_path):
    def dogvane(*flags):
        program = "import sys; sys.modules['matplotlib'] = None; import dogvane.cli as c; c.main()"
        command = [sys.executable, "-c", program, "theory", "--separation=1", "--eta=1", *flags]
        return subprocess.run(command, capture_output=True, text=True, env=clean_environment())

    assert dogvane().returncode == 0
    failed = dogvane(f"--plot={tmp_path / 'law.png'}")
    assert (failed.returncode, failed.stdout, failed.stderr.count("\n")) == (1, "", 1)
    assert 'pip install ".[plot]"' in failed.stderr
