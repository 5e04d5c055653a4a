import json

import numpy as np
import pytest
from click.testing import CliRunner

from dogvane.cli import cli
from dogvane.errors import InvalidInput
from dogvane_client import Client

XOR = "a,b,label\n0,0,0\n0,1,1\n1,0,1\n1,1,0\n"
AND = "a,b,label\n0,0,0\n0,1,0\n1,0,0\n1,1,1\n"
THREE = "x,label\n1,low\n2,low\n5,mid\n9,high\n"
modes = pytest.mark.parametrize("mode", ["online", "batch"])


def run(text, *flags, status=0):
    result = CliRunner().invoke(cli, ["fit", "-", *map(str, flags)], text, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def fitted(text, *flags):
    return json.loads(run(text, "--json", *flags).stdout)


@modes
def test_a_separable_set_is_reported_as_separated(mode):
    shown = fitted(AND, "--mode", mode)
    assert (shown["separated"], shown["mistakes"], shown["mode"]) == (True, 0, mode)
    scores = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) @ shown["weights"] + shown["bias"]
    assert (scores >= 0).tolist() == [False, False, False, True]
    assert run(AND, "--mode", mode).stdout.startswith(
        f"Separated the set in {shown['steps']} steps"
    )


@modes
def test_xor_ends_at_the_limit_and_says_why(mode):
    shown = fitted(XOR, "--mode", mode)
    assert (shown["separated"], shown["separable"], shown["steps"]) == (False, False, 1_000_000)
    assert shown["conflicting_lines"] == [2, 3, 4, 5]
    text = run(XOR, "--mode", mode).stdout
    assert "limit of 1,000,000 steps: the set is not linearly separable" in text
    assert "Kept the best weights" in text


def test_a_limit_that_is_too_low_is_not_blamed_on_the_set():
    shown = fitted(AND, "--max-steps", 1, "--initial-weights", "-5,-5,1")
    assert (shown["separated"], shown["separable"]) == (False, True)
    assert "raise --max-steps" in shown["reason"]


def test_a_set_that_needs_a_bias_says_so_without_one():
    assert "No line through the origin" in fitted(AND, "--no-bias", "--max-steps", 9)["reason"]


def test_one_of_several_classes_is_set_against_the_rest():
    shown = fitted(THREE, "--positive", "HIGH")
    assert (shown["classes"], shown["separated"]) == (["not high", "high"], True)
    assert fitted(THREE, "--positive", "mid", "--max-steps", 99)["separable"] is False


@modes
def test_the_saved_result_imports_and_predicts_as_the_fit_did(mode, server, name, tmp_path):
    rng = np.random.default_rng(0)
    spam = rng.random(200) < 0.5
    values = (rng.standard_normal((200, 3)) + spam[:, None] + 2).round(3)
    labels = np.where(spam, "spam", "ham")
    rows = [f"{z},{b},{a},{label}" for (z, b, a), label in zip(values, labels, strict=True)]
    saved = tmp_path / "model.json"
    text = "\n".join(["z,b,a,label", *rows])
    shown = fitted(text, "--mode", mode, "--max-steps", 500, "--save", saved)

    imported = CliRunner().invoke(cli, ["import", name, str(saved), "--url", server.url])
    assert imported.exit_code == 0, imported.output
    with Client(server.url) as client:
        served = client.predict(
            name, [dict(zip("zba", row, strict=True)) for row in values.tolist()]
        )
    scores = values @ shown["weights"] + shown["bias"]
    assert [one["score"] for one in served] == pytest.approx(scores)
    assert ([one["label"] for one in served] != labels).sum() == shown["mistakes"] > 0


def test_names_stay_text_in_the_plot_and_on_the_terminal(tmp_path):
    plot = tmp_path / "path.svg"
    result = run(AND.replace("a,b", "$\\oops{$,重さ\x1b[31m", 1), "--plot", plot)
    assert "重さ\\x1b[31m" in result.stdout
    assert "oops" in plot.read_text()
    assert "Online mode: separated after" in plot.read_text()


@pytest.mark.parametrize("text", ["a,b,label\n1,1,1\n", "a,b,label\n0,0,0\n0,0,1\n"])
def test_a_set_with_no_extent_can_be_plotted(text, tmp_path):
    run(text, "--plot", tmp_path / "p.png", "--initial-weights", "0,0", "--max-steps", 10)
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("town,label\nOslo,1\nRome,0\n", [], "'town' is a category; leave it out with --ignore"),
        (THREE, [], "there are 3: .* --positive"),
        (THREE, ["--positive", "top"], "'top', which is not among"),
        ("x,label\n1,cat\n2,cat\n", [], "every row has the label 'cat'"),
        (AND, ["--initial-weights", "1,2,3,4"], "a weight for each feature"),
        (AND, ["--plot", "path.txt"], "must end in one of .png"),
    ],
)
def test_a_set_that_cannot_be_fitted_is_refused_with_the_way_out(text, flags, message):
    with pytest.raises(InvalidInput, match=message):
        run(text, *flags)


@pytest.mark.parametrize(
    "flags",
    [["--eta", "nan"], ["--eta", 0], ["--initial-weights", "1,x"], ["--save", "/no/such/m.json"]],
)
def test_a_bad_flag_is_wrong_usage(flags):
    assert flags[0] in run(AND, *flags, status=2).stderr


def test_an_output_never_overwrites_the_samples(tmp_path):
    (file := tmp_path / "and.csv").write_text(AND)
    result = CliRunner().invoke(cli, ["fit", str(file), "--save", str(file)])
    assert (result.exit_code, file.read_text()) == (2, AND)


def test_a_plot_needs_two_features(tmp_path):
    result = run(THREE, "--positive", "low", "--plot", tmp_path / "p.png", status=1)
    assert "--plot needs two features, not 1" in result.stderr
