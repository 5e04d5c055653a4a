"""Test-then-train accuracy and log-loss, beside River and Vowpal Wabbit at their defaults.

    python -m benchmarks.accuracy PATH...     files, or the CSV files of a folder
    python -m benchmarks.accuracy --bundled   streams that River and scikit-learn ship or make

It prints the tables of docs/background/accuracy.md. Each row is predicted before it is learned.
"""

import math
import re
from collections import Counter
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import sklearn.datasets
import vowpalwabbit
from river import datasets, linear_model, multiclass, preprocessing
from river.datasets import synth

from dogvane import Classifier
from dogvane.formats.files.reader import FileOptions, read_file
from dogvane.samples.batch import Dense

_LARGEST_WINDOW = 1_000_000
_LEAST_PROBABILITY = 1 / (1 + math.exp(16))
"""As in dogvane, so that no learner pays more for a confident mistake than another."""


class Stream(NamedTuple):
    rows: list[dict]
    labels: list
    types: dict[str, str]


class Score(NamedTuple):
    accuracy: float
    log_loss: float | None = None


def read(path, label, most_rows):
    rows, labels = [], []
    with read_file(path, FileOptions(label=label)) as file:
        names = list(file.types)
        for batch in file.batches():
            rows += _dicts(batch.features, names, file.types)
            values = batch.labels.values or (0, 1)
            labels += [values[code] for code in batch.labels.codes]
            if len(rows) >= most_rows:
                break
        types = {name: kind for name, kind in file.types.items() if kind}
    return Stream(rows[:most_rows], labels[:most_rows], types)


def _dicts(table, names, types):
    if isinstance(table, Dense):
        rows = (zip(names, row, strict=True) for row in table.values.tolist())
        return [{name: value for name, value in row if value == value} for row in rows]
    rows = []
    for start, stop in pairwise(table.starts):
        rows.append({})
        for cell in range(start, stop):
            name = table.fields[table.field[cell]]
            if types[name] != "number" and table.string[cell] >= 0:
                rows[-1][name] = table.strings[table.string[cell]]
            elif not math.isnan(table.number[cell]):
                rows[-1][name] = float(table.number[cell])
    return rows


def bundled():
    solar = ((x, y["c-class-flares"] > 0) for x, y in datasets.SolarFlare())
    drifting = synth.RandomRBFDrift(1, 1, n_classes=4, n_features=10, change_speed=0.001)
    turning = synth.ConceptDriftStream(synth.Sine(0, seed=1), synth.Sine(2, seed=2), 5000, 500, 1)
    values, labels = sklearn.datasets.load_iris(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(labels))
    made = sklearn.datasets.make_classification(10_000, 30, n_informative=8, random_state=0)
    patients, progress = sklearn.datasets.load_diabetes(return_X_y=True)
    friedman = ((x, y > 14) for x, y in synth.Friedman(seed=1).take(10_000))
    sources = {
        "shuttle": datasets.Shuttle(),
        "yeast": ((x, y["Class1"]) for x, y in datasets.Yeast()),
        "solar flare": solar,
        "iris": _pairs(values[order], labels[order]),
        "make_classification": _pairs(*made),
        "RandomTree": synth.RandomTree(seed_tree=1, seed_sample=1).take(10_000),
        "RandomRBFDrift": drifting.take(10_000),
        "Sine, with a change": islice(turning, 10_000),
        "Mixed": synth.Mixed(seed=1).take(10_000),
        "diabetes": _pairs(patients, progress > np.median(progress)),
        "Friedman": friedman,
        "LEDDrift": synth.LEDDrift(1, 0.2, True, 4).take(5000),
    }
    for name, pairs in sources.items():
        rows, labels = zip(*pairs, strict=True)
        rows = [{str(key): value for key, value in row.items()} for row in rows]
        binary = set(labels) <= {0, 1}
        yield name, Stream(rows, [int(y) if binary else str(y) for y in labels], {})


def _pairs(values, labels):
    return zip((dict(enumerate(row)) for row in values.tolist()), labels.tolist(), strict=True)


def dogvane(stream, rule="auto"):
    # The window changes nothing that is learned. It makes the log-loss cover the whole stream.
    window = min(len(stream.rows), _LARGEST_WINDOW)
    names = list(stream.types) or None
    model = Classifier(rule=rule, window=window, types=stream.types, feature_names=names)
    model.learn(stream.rows, stream.labels)
    state = model.state()
    return Score(1 - state["error"]["total"], state["metrics"]["log_loss"])


def for_peers(stream):
    """Each row's numbers, and its categories and words as features of value 1."""
    for row in stream.rows:
        numbers, flags = {}, {}
        for name, value in row.items():
            if stream.types.get(name) == "text":
                flags |= {f"{name}:{word}": 1.0 for word in re.findall("[a-z0-9]+", value.lower())}
            elif isinstance(value, str):
                flags[f"{name}={value}"] = 1.0
            else:
                numbers[name] = float(value)
        yield numbers, flags


def _coded(labels):
    codes = {label: code for code, label in enumerate(sorted(set(labels)))}
    return [codes[label] for label in labels], len(codes)


def _score(said, truths, probabilities):
    accuracy = np.mean([a == b for a, b in zip(said, truths, strict=True)])
    if not probabilities:
        return Score(accuracy)
    return Score(accuracy, -np.log(np.maximum(probabilities, _LEAST_PROBABILITY)).mean())


def river(stream, learner):
    """Numbers are scaled. Words and categories are not, which suits River better."""
    (truths, classes), scaler = _coded(stream.labels), preprocessing.StandardScaler()
    model = learner() if classes <= 2 else multiclass.OneVsRestClassifier(learner())
    said, probabilities = [], []
    for (numbers, flags), truth in zip(for_peers(stream), truths, strict=True):
        truth = bool(truth) if classes <= 2 else truth
        row = scaler.transform_one(numbers) | flags
        said.append(model.predict_one(row))
        if learner is linear_model.LogisticRegression:
            probabilities.append(model.predict_proba_one(row).get(truth, 0.0))
        scaler.learn_one(numbers)
        model.learn_one(scaler.transform_one(numbers) | flags, truth)
    return _score(said, truths, probabilities)


def vowpal(stream):
    truths, classes = _coded(stream.labels)
    task = "--link=logistic" if classes <= 2 else f"--oaa={classes} --probabilities"
    said, probabilities = [], []
    with vowpalwabbit.Workspace(f"--quiet --loss_function=logistic {task}") as model:
        for (numbers, flags), truth in zip(for_peers(stream), truths, strict=True):
            pairs = (numbers | flags).items()
            line = "| " + " ".join(f"{re.sub(r'[ :|]', '_', k)}:{v}" for k, v in pairs)
            found = model.predict(line)
            found = [1 - found, found] if classes <= 2 else found
            said.append(int(np.argmax(found)))
            probabilities.append(found[truth])
            model.learn(f"{2 * truth - 1 if classes <= 2 else truth + 1} {line}")
    return _score(said, truths, probabilities)


def majority(stream):
    counts, leader, said = Counter(), None, []
    for label in stream.labels:
        said.append(leader)
        counts[label] += 1
        leader = label if counts[label] > counts[leader] else leader
    return _score(said, stream.labels, [])


LEARNERS = {
    "dogvane": dogvane,
    "River logistic": lambda stream: river(stream, linear_model.LogisticRegression),
    "River PA": lambda stream: river(stream, linear_model.PAClassifier),
    "River perceptron": lambda stream: river(stream, linear_model.Perceptron),
    "Vowpal Wabbit": vowpal,
    "Majority": majority,
    "Previous label": lambda stream: _score([None, *stream.labels[:-1]], stream.labels, []),
}


def table(title, scores, show, best):
    """One row for each stream, with its best figure in bold."""
    columns = list(next(iter(scores.values())))
    lines = [f"| {title} | {' | '.join(columns)} |", "|---" + "|---:" * len(columns) + "|"]
    for name, row in scores.items():
        top = show(best(value for value in row.values() if value is not None))
        shown = ["–" if value is None else show(value) for value in row.values()]
        cells = [f"**{top}**" if cell == top else cell for cell in shown]
        lines.append(f"| {name} | {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def stream_options(command):
    """The arguments of `streams`."""
    for option in (
        click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path)),
        click.option("--label", help="The label's column, if it is not `label`."),
        click.option("--rows", type=click.IntRange(1), default=50_000, help="The most to read."),
        click.option("--bundled", "use_bundled", is_flag=True, help="Use the peers' own streams."),
    ):
        command = option(command)
    return command


def streams(paths, label, rows, use_bundled):
    files = [f for p in paths for f in (sorted(p.glob("*.csv*")) if p.is_dir() else [p])]
    if bool(files) == use_bundled:
        raise click.UsageError("give either files or a folder that holds CSV files, or --bundled")
    named = ((file.name.partition(".")[0], read(file, label, rows)) for file in files)
    for name, stream in bundled() if use_bundled else named:
        click.echo(f"{name}: {min(len(stream.rows), rows):,} rows", err=True)
        yield name, stream._replace(rows=stream.rows[:rows], labels=stream.labels[:rows])


@click.command()
@stream_options
def main(**chosen):
    """Compare `auto` with its peers on the files in PATHS."""
    accuracies, losses = {}, {}
    for name, stream in streams(**chosen):
        scores = {learner: run(stream) for learner, run in LEARNERS.items()}
        accuracies[name] = {learner: score.accuracy for learner, score in scores.items()}
        losses[name] = {k: s.log_loss for k, s in scores.items() if s.log_loss is not None}
    click.echo(table("Accuracy, %", accuracies, lambda value: f"{100 * value:.1f}", max))
    click.echo(table("Log-loss", losses, lambda value: f"{value:.3f}", min))


if __name__ == "__main__":
    main()
