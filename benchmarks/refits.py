"""Refits: how they rank with late labels beside LightGBM, River and VW, and what one costs.

`python -m benchmarks.refits FILE --deadline-days 30 --entities a,b` replays a real history in place
of the made one. It needs the columns `time`, `label_time` and `label`. If some label times are
empty, the default label is 0.
"""

import tempfile
import time
from pathlib import Path

import click
import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from benchmarks.entities import payments
from benchmarks.harness import machine, tables
from benchmarks.harness.bench import Bench
from benchmarks.harness.figures import Report, Result, at_least, at_most, figure
from benchmarks.peers import river, vowpal
from dogvane.cases import refit
from dogvane.cases.casebook import Verdict
from dogvane.cases.learner import CaseLearner
from dogvane.cases.rows import CaseRows
from dogvane.evaluation.history import History
from dogvane.evaluation.trial import Plan, run_trial
from dogvane.formats.files.reader import FileOptions, read_file
from dogvane.model.model import Model
from dogvane.model.settings_checks import parse_settings
from dogvane.samples.batch import Batch
from dogvane.samples.limits import Limits
from dogvane.samples.rows import joined, reordered, rows_of

_DAY = 86_400
_OPTIONS = FileOptions(time="time", label_time="label_time")
_LIGHTGBM_REFITS = 10


def run(bench):
    path = bench.directory / "payments.csv"
    payments(bench.size(200_000, 30_000)).to_csv(path, index=False)
    yield from _ranking(path, 30, ["customer", "terminal"], ["auto", "forest"])
    yield from _cost(path, bench.size(1_000_000, 100_000))


def _ranking(path, deadline_days, entities, rules):
    """Average precision on the second half. Each row is scored with the labels that had come."""
    table = pd.read_csv(path, parse_dates=["time", "label_time"])
    settings = {"label_ttl_seconds": deadline_days * _DAY}
    if table["label_time"].isna().any():
        settings["default_label"] = 0
    labels, half = table["label"].to_numpy(), len(table) // 2
    theirs = {
        name: 100 * average_precision_score(labels[half:], scores[half:])
        for name, scores in _peers(table, deadline_days).items()
    }
    boosted = theirs.pop("LightGBM")
    for rule in rules:
        for given in [{}, {"entities": entities}] if entities else [{}]:
            with read_file(path, _OPTIONS, settings=settings | given | {"rule": rule}) as file:
                trial = run_trial(History(file), file.settings, Limits(), Plan(), lambda *_: None)
            scores = trial.scores[half:]
            notes = [f"{name} {found:.1f}%" for name, found in theirs.items()]
            notes.append(f"mean probability {scores.mean() / labels[half:].mean():.2f}× the rate")
            model = f"`{rule}` with entities" if given else f"`{rule}`"
            yield figure(
                f"Average precision on `{Path(path).name}`, {model}",
                "%",
                [100 * average_precision_score(labels[half:], scores)],
                "LightGBM, refitted",
                [boosted],
                target=at_least(0.85),
                note=", ".join(notes),
            )


def _peers(table, deadline_days):
    """They get the raw columns, and each label once it is final."""
    labels, times = table["label"].to_numpy(), table["time"].to_numpy()
    final = table["label_time"].to_numpy()
    if table["label_time"].isna().any():
        final = times + np.timedelta64(round(deadline_days * _DAY), "s")
    features = table.drop(columns=["time", "label_time", "label"])
    features["hour"] = table["time"].dt.hour
    words = list(features.select_dtypes(exclude="number"))

    found = {"LightGBM": np.zeros(len(table))}
    coded = features.astype(dict.fromkeys(words, "category"))
    for part in np.array_split(np.arange(len(table) // 2, len(table)), _LIGHTGBM_REFITS):
        known = final <= times[part[0]]
        model = lightgbm.LGBMClassifier(
            n_estimators=200, learning_rate=0.05, reg_lambda=10, verbose=-1
        ).fit(coded[known], labels[known])
        found["LightGBM"][part] = model.predict_proba(coded.iloc[part])[:, 1]

    codes = {name: pd.factorize(features[name])[0].tolist() for name in words}
    events = features.drop(columns=words).to_dict("records")
    order = np.argsort(final, kind="stable")
    counts = np.searchsorted(final[order], times, side="right").tolist()
    for name, peer in {"River": river.Scorer(), "Vowpal Wabbit": vowpal.Scorer()}.items():
        learned, scores = 0, np.zeros(len(table))
        for row, count in enumerate(counts):
            for old in order[learned:count].tolist():
                peer.learn(
                    events[old], int(labels[old]), [f"{n}={c[old]}" for n, c in codes.items()]
                )
            learned = count
            if row >= len(table) // 2:
                scores[row] = peer.score(events[row], [f"{n}={c[row]}" for n, c in codes.items()])
        found[name] = scores
    return found


def _cost(path, count):
    """The payments are repeated until there are enough, over 180 days."""
    settings = {"default_label": 0, "label_ttl_seconds": 30 * _DAY}
    with read_file(path, _OPTIONS, settings=settings) as file:
        rows = reordered(joined(list(file.batches())), np.arange(count) % file.rows)
        frauds = History(file).labels[np.arange(count) % file.rows] == 1
    refit.warm_up()
    plain = Model(parse_settings(settings, Limits()))
    learner = CaseLearner(Model(plain.settings))
    plain.learn(rows_of(rows, 0, 10))
    started = time.process_time()
    plain.learn(rows)
    learning = time.process_time() - started

    ends = np.linspace(0, count, 181).astype(int).tolist()
    for day in range(180):
        learner.book.pass_time(float(day * _DAY))
        events = Batch(rows_of(rows, ends[day], ends[day + 1]).features)
        tokens = learner.model.serve(events)[1]
        learner.open_now(learner.new_block(CaseRows(events, [], []), tokens), ends[day] + 1)
        if day >= 5:
            due = np.flatnonzero(frauds[ends[day - 5] : ends[day - 4]]) + ends[day - 5] + 1
            learner.label((number, Verdict(1)) for number in due.tolist())
    job, started = learner.begin_refit(), time.process_time()
    job.run()
    seconds = time.process_time() - started
    what = f"CPU time to refit {count:,} kept payments"
    yield figure(what, "s", [seconds], "learning them", [learning], target=at_most(20))


@click.command(help=__doc__)
@click.argument("history", type=click.Path(exists=True, dir_okay=False), required=False)
@click.option("--deadline-days", type=float, default=7)
@click.option("--entities", default="")
@click.option("--rule", "rules", default="auto,forest")
@click.option("--quick", is_flag=True, help="A shorter made stream: rough figures.")
def main(history, deadline_days, entities, rules, quick):
    with tempfile.TemporaryDirectory(prefix="dogvane-bench-") as directory:
        result = Result(name="refits", quick=quick, busy_cores=machine.busy_cores())
        rows = run(Bench("refits", Path(directory), quick))
        if history:
            names = entities.split(",") if entities else []
            rows = _ranking(history, deadline_days, names, rules.split(","))
        result.rows = list(rows)
        tables.show(Report(machine.described(Path(directory)), machine.versions(), [result]))


if __name__ == "__main__":
    main()
