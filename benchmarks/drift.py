"""Drift alarms beside River's ADWIN and Page-Hinkley.

    python -m benchmarks.drift                 # Gaussian classes that turn
    python -m benchmarks.drift --more          # other rules, rates and kinds of data
    python -m benchmarks.drift --hard          # small, rare and slow turns; the score angle
    python -m benchmarks.drift --data FOLDER   # each CSV file, in file order and shuffled
    python -m benchmarks.drift --cost          # the time that the detector adds

River's detectors, at their defaults, watch the mistakes of the same model on the same rows.
"""

import csv
import math
import statistics
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import click
import numpy as np

from dogvane.formats.files.reader import read_file
from dogvane.model.model import Model
from dogvane.model.settings_checks import parse_settings
from dogvane.monitors.drift.detector import LOOK_ROWS
from dogvane.rules.registry import RULES
from dogvane.samples.limits import Limits
from dogvane.samples.rows import rows_of
from tests.support.turning import Fraud, Gaussian, Messages, Orders

STEADY_ROWS = 20_000
IN_TIME_ROWS = 2000
AFTER_ROWS = 10_000
TURNS_DEGREES = (45, 90, 180)
PEER_BLOCK_ROWS = 25


@dataclass(frozen=True)
class Case:
    stream: Gaussian | Messages | Fraud | Orders
    settings: dict = field(default_factory=dict)

    def model(self, **settings):
        if self.stream.classes > 2:
            settings["classes"] = [str(n) for n in range(self.stream.classes)]
        return Model(parse_settings({**self.settings, **settings}, Limits()))

    def under(self, rule):
        return Case(self.stream, self.settings | {"rule": rule})


def normalized(eta, **settings):
    return {"rule": "normalized", "eta": eta, **settings}


MAIN_CASES = {
    "`normalized`, η = 0.05": Case(Gaussian(), normalized(0.05, bias=False)),
    "`auto`, 2 features": Case(Gaussian()),
    "`auto`, 16 features": Case(Gaussian(16)),
}
MORE_CASES = {
    "`normalized`, η = 0.05, with a bias": Case(Gaussian(), normalized(0.05)),
    "`normalized`, η = 0.005": Case(Gaussian(), normalized(0.005)),
    "`normalized`, η = 0.5": Case(Gaussian(), normalized(0.5)),
    "`normalized`, 16 features": Case(Gaussian(16), normalized(0.05)),
    "`standard`": Case(Gaussian(), {"rule": "standard"}),
    "`auto`, 256 features": Case(Gaussian(256)),
    "`auto`, centres at ±3": Case(Gaussian(4, radius=3)),
    "`auto`, 2% positives": Case(Gaussian(8, radius=1.5, positives=0.02)),
    "`auto`, 5 classes": Case(Gaussian(8, radius=3, classes=5)),
    "`auto`, text": Case(Messages(), {"types": {"text": "text"}}),
    "`auto`, 5 one-hot columns": Case(Gaussian(3, flags=5)),
}
RARE = Case(Fraud())
TEXT_AND_SHOPS = Case(Orders(), {"types": {"text": "text"}})
HARD_CASES = {
    "45° in text": (MORE_CASES["`auto`, text"], 45, 1, 2000),
    "45° among 256 features": (MORE_CASES["`auto`, 256 features"], 45, 1, 2000),
    "45° at 1% positives": (RARE, 45, 1, 10_000),
    "The same, each weighing 50": (Case(Fraud(weight=50)), 45, 1, 10_000),
    "90° over 50,000 rows": (MAIN_CASES["`auto`, 16 features"], 90, 50_000, 50_000),
}
"""For each: the degrees, the rows that the turn takes, and those within which it must be caught."""


class Run:
    """One model, and the rows at which each detector has raised an alarm."""

    def __init__(self, case, with_peers):
        self.model = case.model()
        self.rows = 0
        self.peers = {}
        if with_peers:
            from river.drift import ADWIN, PageHinkley

            self.peers = {"ADWIN": ADWIN(), "Page-Hinkley": PageHinkley()}
        self.alarms = {"dogvane": [], **{name: [] for name in self.peers}}

    def learn(self, batch):
        block_rows = PEER_BLOCK_ROWS if self.peers else len(batch)
        for start in range(0, len(batch), block_rows):
            block = rows_of(batch, start, min(start + block_rows, len(batch)))
            if self.peers:
                self._show_peers(block)
            self.model.learn(block)
            self.rows += len(block)
        self.alarms["dogvane"] = [alarm.sample for alarm in self.model.alarms]

    def _show_peers(self, block):
        # A model does not list its mistakes, so each small block is predicted before it is learned.
        pairs = zip(self.model.predict(block), block.labels.codes.tolist(), strict=True)
        wrong = [int(made.label != block.labels.values[code]) for made, code in pairs]
        for name, peer in self.peers.items():
            for row, mistake in enumerate(wrong, self.rows + 1):
                peer.update(mistake)
                if peer.drift_detected:
                    self.alarms[name].append(row)


def false_alarms(case, rng, rows, with_peers=False):
    run = Run(case, with_peers)
    while run.rows < rows:
        run.learn(case.stream.batch(rng, min(STEADY_ROWS, rows - run.rows)))
    return {name: len(alarms) for name, alarms in run.alarms.items()}


def delays(case, rng, degrees, with_peers=False, steady_rows=STEADY_ROWS):
    """For each detector, how many rows after one turn each of its alarms came."""
    run = Run(case, with_peers)
    run.learn(case.stream.batch(rng, steady_rows))
    run.learn(case.stream.batch(rng, AFTER_ROWS, degrees))
    return {name: [row - steady_rows for row in rows] for name, rows in run.alarms.items()}


def hard_delays(case, rng, degrees, turning_rows, in_time_rows):
    """How many rows after the start of a turn each alarm came."""
    model, after = case.model(), np.arange(in_time_rows + AFTER_ROWS // 2)
    model.learn(case.stream.batch(rng, STEADY_ROWS))
    turned = degrees * np.minimum(1, (after + 1) / turning_rows) if turning_rows > 1 else degrees
    model.learn(case.stream.batch(rng, len(after), turned))
    return [alarm.sample - STEADY_ROWS for alarm in model.alarms]


def hard_runs(case, rng, runs, *turn):
    """The turns caught in time, their median delay, and all alarms but the first after each."""
    results = [hard_delays(case, rng, *turn) for _ in range(runs)]
    firsts = [next((rows for rows in result if rows > 0), math.inf) for result in results]
    extra = sum(map(len, results)) - sum(map(math.isfinite, firsts))
    return sum(first <= turn[-1] for first in firsts), statistics.median(firsts), extra


def hard_table(seed, runs, rows, rule):
    _header("Turn", "Within", "Caught", "Median delay", "Extra alarms", f"False in {rows:,}")
    for number, (title, (case, *turn)) in enumerate(HARD_CASES.items()):
        rng = np.random.default_rng([seed, number])
        caught, delay, extra = hard_runs(case.under(rule), rng, runs, *turn)
        false = false_alarms(case.under(rule), rng, rows)["dogvane"]
        _row(title, f"{turn[-1]:,}", f"{caught}/{runs}", f"{delay:,.0f}", extra, false)


def score_angles(case, rng, steady_rows):
    """In degrees: the largest on steady rows, the last, and that 8,000 rows after a turn of 60°."""
    model = case.model()
    model.learn(case.stream.batch(rng, steady_rows))
    last = model.report().score_angle
    steady = max(point.score_angle or 0 for point in model.history().points)
    model.learn(case.stream.batch(rng, 8000, 60))
    return [math.degrees(angle) for angle in (steady, last, model.report().score_angle)]


def turn_table(cases, seed, runs, rows, at, with_peers):
    turns = [f"{degrees}°" for degrees in TURNS_DEGREES]
    _header("Model", "Detector", f"False alarms in {rows:,}", *turns, "Extra alarms")
    for number, (title, case) in enumerate(cases.items()):
        rng = np.random.default_rng([seed, number])
        steady = false_alarms(case, rng, rows, with_peers)
        turned = [
            [delays(case, rng, d, with_peers, at) for _ in range(runs)] for d in TURNS_DEGREES
        ]
        for name, count in steady.items():
            cells, extra = [], 0
            for results in turned:
                later = [[rows for rows in result[name] if rows > 0] for result in results]
                caught = [rows[0] for rows in later if rows and rows[0] <= IN_TIME_ROWS]
                median = f" ({statistics.median(caught):,.0f})" if caught else ""
                cells.append(f"{len(caught)}/{runs}{median}")
                extra += sum(len(result[name]) for result in results) - sum(map(bool, later))
            _row(title if name == "dogvane" else "", name, count, *cells, extra)
    click.echo(
        f"\nTurns come after {at:,} rows. Each cell: those caught within {IN_TIME_ROWS:,}"
        f" rows (the median delay).\nExtra alarms: all in those runs but the first after a turn.\n"
    )


def file_alarms(path, settings):
    """Gives the file's rows, its alarms, and the rows for which the detector was armed."""
    with read_file(path, settings=settings) as file:
        model, armed_rows = Model(parse_settings(file.settings, Limits())), 0
        for batch in file.batches():
            for start in range(0, len(batch), LOOK_ROWS):
                block = rows_of(batch, start, min(start + LOOK_ROWS, len(batch)))
                armed_rows += len(block) * model.report().drift.armed
                model.learn(block)
        return file.rows, model.report().drift.alarms, armed_rows


def shuffled_copy(path, folder, rng):
    copy = Path(folder, path.name)
    with path.open(newline="", encoding="latin-1") as source:
        header, *records = csv.reader(source)
    with copy.open("w", newline="", encoding="latin-1") as target:
        csv.writer(target).writerows([header, *(records[n] for n in rng.permutation(len(records)))])
    return copy


def file_table(paths, seed, shuffles, rule):
    _header("File", "Rows", "Alarms in order", "Armed", f"Alarms in {shuffles} shuffles", "Armed")
    rng, settings = np.random.default_rng(seed), {"rule": rule}
    for path in paths:
        rows, alarms, armed_rows = file_alarms(path, settings)
        with tempfile.TemporaryDirectory() as folder:
            mixed = [
                file_alarms(shuffled_copy(path, folder, rng), settings) for _ in range(shuffles)
            ]
        all_rows, false, all_armed = map(sum, zip(*mixed, strict=True))
        shares = f"{armed_rows / rows:.0%}", f"{all_armed / all_rows:.0%}"
        _row(path.stem, f"{rows:,}", alarms, shares[0], false, shares[1])


def cost_table(seed):
    _header("Model", "ns a row, alarms off", "Alarms on", "Ratio")
    cases = {
        f"`normalized`, {n} features": Case(Gaussian(n), normalized(0.05)) for n in (2, 32, 256)
    }
    cases["`auto`, 32 features"] = Case(Gaussian(32))
    cases["`auto`, text, 65,536 weights"] = Case(Messages(10**7), {"types": {"text": "text"}})
    for title, case in cases.items():
        batch = case.stream.batch(np.random.default_rng(seed), 50_000)
        models = case.model(drift_sensitivity=0), case.model()
        best_ns = [math.inf, math.inf]
        for _ in range(15):
            for which, model in enumerate(models):
                start_ns = time.thread_time_ns()
                model.learn(batch)
                best_ns[which] = min(best_ns[which], time.thread_time_ns() - start_ns)
        off, on = (ns / len(batch) for ns in best_ns)
        _row(title, f"{off:,.1f}", f"{on:,.1f}", f"{on / off:.2f}")


def _header(*titles):
    _row(*titles)
    _row(*["---"] * len(titles))


def _row(*cells):
    click.echo(f"| {' | '.join(map(str, cells))} |")


@click.command()
@click.option("--data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--rule", default="auto", type=click.Choice(list(RULES)), help="With --data, --hard.")
@click.option("--shuffles", default=10, type=click.IntRange(1), show_default=True)
@click.option("--more", is_flag=True, help="Other rules, rates and kinds of data, without River.")
@click.option("--hard", is_flag=True, help="Small, rare and slow turns, and the score angle.")
@click.option("--alone", is_flag=True, help="Without River, which takes most of the time.")
@click.option("--cost", is_flag=True, help="Time learning with the alarms off and on.")
@click.option("--runs", default=40, type=click.IntRange(1), show_default=True)
@click.option("--rows", default=2_000_000, type=click.IntRange(1), help="Steady rows a model.")
@click.option("--at", default=STEADY_ROWS, type=click.IntRange(1), help="Rows before each turn.")
@click.option("--seed", default=31415, type=click.IntRange(0), show_default=True)
def main(data, rule, shuffles, more, hard, alone, cost, runs, rows, at, seed):
    """Print a Markdown table of drift alarms."""
    if data is not None:
        paths = sorted(data.glob("*.csv"))
        if not paths:
            raise click.BadParameter("it holds no CSV files", param_hint="--data")
        file_table(paths, seed, shuffles, rule)
    elif hard:
        hard_table(seed, runs, rows, rule)
        angles = score_angles(TEXT_AND_SHOPS.under(rule), np.random.default_rng(seed), 150_000)
        click.echo("\nScore angle: at most {:.0f}°, then from {:.0f}° to {:.0f}°.".format(*angles))
    elif cost:
        cost_table(seed)
    else:
        turn_table(MORE_CASES if more else MAIN_CASES, seed, runs, rows, at, not (more or alone))


if __name__ == "__main__":
    main()
