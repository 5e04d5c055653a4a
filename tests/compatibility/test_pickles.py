"""Classifiers that the last release pickled give the answers that they gave then."""

import gzip
import pickle

import pytest

from tests.support.checkout import ROOT

GOLDEN = ROOT / "tests/golden/classifiers-v2.pickle.gz"


@pytest.mark.parametrize("name", ["auto", "forest", "normalized", "paused"])
def test_a_released_pickle_gives_its_answers_and_goes_on_learning(name):
    kept = pickle.loads(gzip.decompress(GOLDEN.read_bytes()))[name]
    model = pickle.loads(kept["pickle"])
    if name == "paused":  # It holds ten samples that it has not learned yet.
        model.patch(paused=False)
    state = model.state()
    assert (state["samples"], state["feature_names"]) == (kept["samples"], kept["feature_names"])
    answers = [(made.score, made.probability) for made in model.predict(kept["events"])]
    assert answers == [pytest.approx(answer, abs=1e-6) for answer in kept["answers"]]
    model.learn(kept["events"][0], "fraud")
    assert model.state()["samples"] == kept["samples"] + 1
