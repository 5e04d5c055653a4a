"""Labels that come late, rarely and in bursts, with default settings, beside River and VW.

`python -m benchmarks.late payments.csv.gz` replays a real history in place of the made one.
It needs the columns `time` and `label`. Every side gets its columns of numbers, and no others.
"""

import tempfile
from pathlib import Path

import click
import numpy as np

from benchmarks.harness import machine, tables
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require_count
from benchmarks.harness.figures import Report, Result, at_least, at_most, figure
from benchmarks.peers import river, vowpal
from dogvane import Classifier
from dogvane.evaluation.history import History
from dogvane.evaluation.ranking import Budget, backtest
from dogvane.evaluation.trial import Plan, run_trial
from dogvane.formats.files.reader import FileOptions, read_file
from dogvane.samples.limits import Limits
from tests.support.rows import features_in

_DAY = 86_400
_BUDGET = 0.01
_PEERS = {"River": river.Scorer, "Vowpal Wabbit": vowpal.Scorer}


def run(bench, history=None):
    rows = bench.size(100_000, 20_000)
    yield from _burst(rows)
    # A tenth of a percent of a day's payments must be more than one payment.
    history = history or _payments(bench.directory / "payments.csv", 3 * rows)
    with read_file(history, FileOptions(time="time")) as file:
        others = tuple(name for name, kind in file.types.items() if kind != "number")
    options = FileOptions(time="time", ignore=others)
    yield from _chargebacks(history, options)
    yield from _a_week_late(history, options)
    yield from _tail(rows)


def _draw(rng, odds):
    """Labels for these log-odds, shifted so that one in a hundred is positive."""
    low, high = -100.0, 100.0
    while high - low > 1e-6:
        shift = (low + high) / 2
        chances = (1 + np.tanh((odds + shift) / 2)) / 2
        low, high = (shift, high) if chances.mean() < 0.01 else (low, shift)
    return (rng.random(len(odds)) < chances).astype(int)


def _events(values):
    return [{f"x{place}": value for place, value in enumerate(row)} for row in values.tolist()]


def _burst(rows):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(rows + 20_000, 5))
    labels = _draw(rng, values @ [1.5, -1, 0.8, 0.5, 0])
    events, ordinary = _events(values[:rows]), _events(values[rows : rows + 5000])
    burst = _events(values[rows + 5000 :][labels[rows + 5000 :] == 1][:30])
    labels = labels[:rows].tolist()

    def shares(learn, scores):
        learn(events, labels)
        cut, found = np.quantile(scores(ordinary), 1 - _BUDGET), []
        for more in (burst[:10], burst[10:]):
            learn(more, [1] * len(more))
            found.append(100 * float(np.mean(np.array(scores(ordinary)) > cut)))
        return found

    def of_peer(peer):
        return shares(
            lambda *all_: list(map(peer.learn, *all_)), lambda e: list(map(peer.score, e))
        )

    model = Classifier()
    ours = shares(model.learn, lambda events: [made.score for made in model.predict(events)])
    theirs = {name: of_peer(peer()) for name, peer in _PEERS.items()}
    for place, (count, most) in enumerate([(10, 3), (30, 5)]):
        what = f"Ordinary rows over the 1% cut after {count} positives in a row"
        note = ", ".join(f"{name} {found[place]:.1f}%" for name, found in theirs.items())
        yield figure(what, "%", [ours[place]], target=at_most(most), note=note)


def _payments(path, rows):
    """120 days. Fraud grows with an unusual amount, and with the record of the shop."""
    rng = np.random.default_rng(1)
    habit, ratio = rng.lognormal(3.5, 0.6, rows), rng.lognormal(0, 0.5, rows)
    risk = np.where(rng.random(rows) < 0.03, rng.beta(2, 4, rows), 0)
    labels = _draw(rng, 6 * (ratio > 3.5) + 10 * risk + 0.3 * ratio)
    times = np.sort(rng.uniform(0, 120 * _DAY, rows))
    table = np.column_stack([times, habit * ratio, habit, ratio, times // 3600 % 24, risk, labels])
    header = "time,amount,habit,ratio,hour,risk,label"
    np.savetxt(path, table, "%.9g", ",", header=header, comments="")
    return path


def _trial(file, history):
    plan = Plan(delay_seconds=7 * _DAY, budget=Budget(_BUDGET))
    found = run_trial(history, file.settings, Limits(), plan, lambda *_: None)
    require_count("the backtest", found.model.samples, file.rows)
    return found.backtest


def _chargebacks(path, options):
    recipe = {"default_label": 0, "label_ttl_seconds": 30 * _DAY}
    with read_file(path, options, settings=recipe) as file:
        # The first day that is ranked is a part of a day.
        _, *days = _trial(file, History(file)).flagged_by_day.values()
    what = "Chargebacks after 7 days, the rest good after 30: the {} share flagged on a day"
    yield figure(what.format("least"), "%", [100 * min(days)], target=at_least(0.1))
    yield figure(what.format("greatest"), "%", [100 * max(days)], target=at_most(3))


def _a_week_late(path, options):
    with read_file(path, options) as file:
        history = History(file)
        ours = _trial(file, history)
        rows = (row for batch in history.batches() for row in features_in(batch))
        events = [{name: v for name, v in row.items() if v is not None} for row in rows]
    after = np.searchsorted(history.times, history.times + 7 * _DAY).tolist()
    labels, theirs = history.labels.tolist(), {}
    for name, make in _PEERS.items():
        peer, learned, scores = make(), 0, []
        for row, event in enumerate(events):
            while after[learned] <= row:
                peer.learn(events[learned], labels[learned])
                learned += 1
            scores.append(peer.score(event))
        theirs[name] = _average_precision(scores[-ours.rows :], labels[-ours.rows :])
    yield figure(
        f"Average precision on `{Path(path).name}`, {len(events):,} rows, labels 7 days late",
        "%",
        [100 * ours.average_precision],
        target=at_least(round(theirs["River"] + 2, 1)),
        note=", ".join(f"{name} {found:.1f}%" for name, found in theirs.items()),
    )


def _tail(rows):
    """The column is 0 in nine rows of ten, and says nothing until it is among its largest."""
    rng = np.random.default_rng(2)
    values = rng.normal(size=(2 * rows, 5))
    values[:, 0] = np.where(rng.random(2 * rows) < 0.1, rng.lognormal(3, 1, 2 * rows), 0)
    odds = 6 * (values[:, 0] > 100) + 0.5 * values[:, 1]
    labels, events = _draw(rng, odds).tolist(), _events(values)
    best = _average_precision(odds[rows:], labels[rows:])
    model, theirs = Classifier(), {}
    model.learn(events[:rows], labels[:rows])
    ours = _average_precision([p.score for p in model.predict(events[rows:])], labels[rows:])
    for name, make in _PEERS.items():
        list(map((peer := make()).learn, events[:rows], labels[:rows]))
        theirs[name] = _average_precision(list(map(peer.score, events[rows:])), labels[rows:])
    yield figure(
        "Average precision where the risk is in the tail of a mostly-zero column",
        "%",
        [ours],
        "the true model",
        [best],
        target=at_least(0.9),
        note=", ".join(f"{name} {found:.1f}%" for name, found in theirs.items()),
    )


def _average_precision(scores, labels):
    return (
        100 * backtest(np.array(scores), np.array(labels, bool), None, Budget()).average_precision
    )


@click.command(help=__doc__)
@click.argument("history", type=click.Path(exists=True, dir_okay=False), required=False)
@click.option("--quick", is_flag=True, help="Shorter made streams: rough figures.")
def main(history, quick):
    with tempfile.TemporaryDirectory(prefix="dogvane-bench-") as directory:
        result = Result(name="late", quick=quick, busy_cores=machine.busy_cores())
        result.rows = list(run(Bench("late", Path(directory), quick), history))
        tables.show(Report(machine.described(Path(directory)), machine.versions(), [result]))


if __name__ == "__main__":
    main()
