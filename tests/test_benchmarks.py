"""The benchmarks' own logic. Nothing here is timed."""

import itertools
from functools import partial

import pytest

from benchmarks.__main__ import NAMES
from benchmarks.harness import data, tables
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import Unsound
from benchmarks.harness.figures import Report, Result, at_least, at_most, figure, percentile
from benchmarks.harness.load import flat_out
from benchmarks.harness.service import Service
from benchmarks.harness.wire import post
from tests.support.checkout import ROOT


@pytest.fixture
def service(server):
    service = Service(server)
    with service.redis:
        yield service


def test_a_run_counts_every_sample_that_the_server_learned(service):
    workload = data.blocks(32, "<f4")
    with service.models(2) as models:
        run = service.ingest(workload, models, samples=6 * workload.rows)
        learned = [service.state(model)["samples"] for model in models]
    # Each model also gets two samples before the clock starts, and one that marks the end.
    assert learned == [3 * workload.rows + 3] * 2
    assert run.samples == 6 * workload.rows + 2


@pytest.mark.parametrize("claimed", [1, 3], ids=["one too many", "one missing"])
def test_a_run_fails_unless_each_sample_is_learned_once(service, claimed):
    body = b'[{"features": [1], "label": 1}, {"features": [2], "label": 0}]'
    with service.models() as (model,):
        load = partial(flat_out, service.port, [post(model, "samples", body, claimed)], 1)
        with pytest.raises(Unsound, match=f"learned 3 samples of the {claimed + 1} sent"):
            service.learn(load, [0])


def test_a_run_fails_with_drift_detection_off(service):
    with service.models(drift_sensitivity=0) as models, pytest.raises(Unsound, match="drift"):
        service.ingest(data.singles(2), models, samples=3)


def test_a_refused_request_fails_the_run_with_its_cause(service):
    with service.models() as (model,), pytest.raises(Unsound, match=r"(?s)400.*label"):
        flat_out(service.port, [post(model, "samples", b'{"features": [1]}', 1)], 1)


def test_sides_take_turns_in_an_order_that_turns_round(tmp_path):
    turn = itertools.count().__next__
    assert Bench("any", tmp_path).interleave(turn, turn, rounds=3) == [[0, 3, 4], [1, 2, 5]]


def test_a_percentile_is_a_value_that_was_seen():
    assert percentile(range(1000, 0, -1), 99) == 990


def test_the_page_gets_medians_and_ratios_between_its_markers():
    rows = [
        figure("Rate", "samples/s", [1e6, 2e6, 9e6], "peer", [1e6], target=at_least(3)),
        figure("Start", "s", [1.5], target=at_most(2)),
    ]
    report = Report("A machine", {}, [Result(name="one", quick=False, busy_cores=0, rows=rows)])
    marked = "<!-- {0} one: start -->\nstale\n<!-- {0}: end -->\n".format
    page = tables.updated(f"Before\n{marked('bench')}Between\n{marked('bench')}After", report)
    assert page.count("| Rate | 2.00 M samples/s | peer: 1.00 M | 2.00× |\n") == 2
    assert page.count("| Start | 1.50 s |  |  |\n") == 2
    assert (page.count("stale"), page.count("A machine")) == (0, 1)
    assert all(kept in page for kept in ("Before\n", "\nBetween\n", "\nAfter"))
    assert tables.updated(page, report) == page


def test_the_terminal_shows_which_targets_are_missed(capsys):
    rows = [
        figure("Rate", "samples/s", [2e6], "peer", [1e6], target=at_least(3)),
        figure("Start", "s", [1.5], target=at_most(2)),
    ]
    tables.show(Report("A machine", {}, [Result(name="one", quick=False, busy_cores=0, rows=rows)]))
    shown = capsys.readouterr().out
    assert ("≥ 3×, missed" in shown, "≤ 2 s" in shown, shown.count("missed")) == (True, True, 1)


def test_the_pages_ask_only_for_benchmarks_that_there_are():
    pages = [path.read_text("utf-8") for path in (ROOT / "docs").rglob("*.md")]
    assert {name for page in pages for name in tables.names_in(page)} <= set(NAMES)
