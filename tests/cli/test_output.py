"""States as people read them."""

import io
import json
import sys
from datetime import UTC, datetime, timedelta

import click
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from dogvane.cli.output import print_json, print_table
from dogvane.cli.state_text import alarm_line, print_state, state_lines

ALARM = {
    "number": 1,
    "sample": 15_232,
    "turn": 1.0,
    "error_before": 0.16,
    "error_after": 0.004,
    "features": [{"feature": "x1", "before": 0.0, "after": 0.9}],
}
STATE = {
    "name": "paper",
    "settings": {"rule": "normalized", "eta": 0.05, "bias": False, "window": 1000},
    "samples": 20_000,
    "rejected": 1,
    "feature_names": ["x0", "金額"],
    "weights": [0.9934, -0.1147],
    "bias": 0.0,
    "angle": -0.1149,
    "rotation": 0.08,
    "error": {"rolling": 0.158, "total": 0.162, "majority": 0.5, "previous_label": 0.49},
    "metrics": {"precision": 0.84, "recall": 0.84, "f1": 0.84, "log_loss": None},
    "drift": {"armed": True, "alarms": 1, "last": ALARM},
    "warnings": ["a baseline does better"],
}


def test_a_state_reads_as_a_short_table_with_warnings_on_stderr(capsys):
    print_state(STATE, as_json=False)
    out, err = capsys.readouterr()
    assert out.splitlines() == [
        "paper  rule normalized, eta 0.05, no bias",
        "  samples     20,000 learned, 1 entry rejected",
        "  error       15.8% over the last 1,000, 16.2% in all",
        "  baselines   majority class 50.0%, previous label 49.0%",
        "  metrics     precision 0.840, recall 0.840, F1 0.840",
        "  angle       -6.6° (-0.115 rad), turned 4.6° over the last window",
        "  drift       1 alarm, detector armed",
        "  last alarm  at sample 15,232: turned 57.3°, error 16.0% to 0.40%",
        "  weights     x0    +0.9934  ■■■■■■■■■■■■■■■■■■■■",
        "              金額  -0.1147  ■■",
    ]
    assert err == "warning: a baseline does better\n"


def test_a_rare_class_leads_with_its_ranking_and_the_age_of_its_labels():
    labels = dict.fromkeys(["refitted_at", "silent", "void", "dropped"]) | {
        "last_at": (datetime.now(UTC) - timedelta(hours=3)).isoformat(),
        "complete_through": "2026-03-01T18:00:00.000Z",
        "median_delay_seconds": 6.5 * 86_400,
        "kept": 9000,
        "defaulted": 7000,
        "corrected": 2,
    }
    ranking = {"average_precision": 0.41, "auc": 0.9, "base_rate": 0.008, "flagged": 0.004}
    rare = {"metrics": STATE["metrics"] | ranking}
    lines = state_lines(STATE | rare | {"pending": 1200, "labels": labels})
    assert [click.unstyle(line) for line in lines[2:6]] == [
        "  cases       1,200 awaiting a label, 7,000 defaulted, 2 corrected, 9,000 kept",
        "  labels      the last came 3 hours ago, usual delay 6.5 days,"
        " complete through 2026-03-01T18:00Z",
        "  ranking     average precision 0.410 at a base rate of 0.80%, AUC 0.900",
        "  metrics     0.40% flagged, precision 0.840, recall 0.840, F1 0.840",
    ]


def test_json_is_alone_on_stdout(capsys):
    print_state(STATE | {"problem": "it is broken"}, as_json=True)
    out, err = capsys.readouterr()
    assert json.loads(out)["weights"] == STATE["weights"]
    assert err.startswith("warning: it is broken\n")


def test_a_wide_model_shows_its_largest_weights():
    wide = {"feature_names": [f"f{i}" for i in range(50)], "weights": [-i for i in range(50)]}
    lines = state_lines(STATE | wide)
    assert "the 10 largest" in lines[-11]
    assert [click.unstyle(line).split()[0] for line in lines[-10:]] == [
        f"f{i}" for i in range(49, 39, -1)
    ]


def test_a_stream_that_knows_only_ascii_gets_the_state_too(monkeypatch):
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), "ascii"))
    print_state(STATE, as_json=False)
    assert b"-6.6 deg" in stream.buffer.getvalue()
    assert rb"\u91d1\u984d  -0.1147  ##" in stream.buffer.getvalue()


class Terminal(io.StringIO):
    def isatty(self):
        return True


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text(st.characters(max_codepoint=0xA0) | st.characters()))
@example("\x1b[2J\x1b]0;title\x07\x9b31m\r\n\u202e\ud800")
def test_users_text_cannot_drive_the_terminal(text):
    alarm = ALARM | {"features": [{"feature": text, "before": 0, "after": 1}]}
    state = STATE | {"feature_names": [text, "b"], "classes": {text: {}}, "warnings": [text]}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NO_COLOR", "1")
        patch.setattr(sys, "stdout", terminal := Terminal())
        patch.setattr(sys, "stderr", terminal)
        print_state(state, as_json=False)
        print_json(text)
        print_table(["name"], [[text]], "<")
        print(alarm_line(alarm))
    lines = terminal.getvalue().split("\n")
    assert len(lines) == 18
    assert all(line.isprintable() for line in lines)
