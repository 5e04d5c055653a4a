"""`auto` from Python strings to learned, against River with a bag of words."""

from functools import partial

from benchmarks.harness import data, engine
from benchmarks.harness.figures import at_least, figure
from benchmarks.peers import river
from dogvane.model.model import warm_up
from dogvane.samples.sample import Sample, batch_of


def run(bench):
    warm_up()
    texts, labels = data.messages(bench.size(30_000, 10_000))
    samples = [Sample({"text": text}, label) for text, label in zip(texts, labels, strict=True)]
    ours, theirs = bench.interleave(
        lambda: engine.rate(_batches(samples), len(samples)),
        partial(river.bag_of_words, texts, list(map(bool, labels))),
    )
    what, against = "`auto` on texts of 20 words", "River `BagOfWords` and `LogisticRegression`"
    yield figure(what, "samples/s", ours, against, theirs, target=at_least(10))


def _batches(samples):
    """Made as they are learned, so that checking and laying out the strings is timed too."""
    for start in range(0, len(samples), data.BATCH_ROWS):
        yield batch_of(samples[start : start + data.BATCH_ROWS])
