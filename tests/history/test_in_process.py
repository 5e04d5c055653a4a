"""`Classifier` with entities."""

import json
import pickle

import pandas as pd
import pytest

from dogvane import Classifier
from dogvane.errors import InvalidSample, UnreadableModel
from dogvane.features.schema import Schema
from dogvane.history.memory import MemoryHistory
from dogvane.history.reports import annotate
from dogvane.model.shapes import Contribution, Prediction
from dogvane.samples.limits import Limits
from dogvane.samples.sample import Sample, batch_of
from dogvane.settings import Settings
from tests.support.history import ENTITIES, START, iso, payments

ROWS, LABELS = payments(120)


def taught(rows=ROWS, labels=LABELS):
    model = Classifier(time="time", entities=ENTITIES)
    model.learn(rows, labels)
    return model


def scores(model):
    return [made.score for made in model.predict(ROWS[-5:])]


def test_a_frame_with_gaps_has_the_history_of_its_rows():
    def notes(model):
        made = model.predict(ROWS[-1], explain=True)
        return {one.feature: one.note for one in made.contributions if one.note}

    of_frame, of_rows = notes(taught(pd.DataFrame(ROWS))), notes(taught())
    shared = of_frame.keys() & of_rows.keys()
    assert len(shared) > 3
    assert [of_frame[name] for name in shared] == [of_rows[name] for name in shared]


def test_a_file_and_a_pickle_hold_the_history(tmp_path):
    model, path = taught(), tmp_path / "model.json"
    model.save(path)
    assert (
        scores(Classifier.load(path)) == scores(pickle.loads(pickle.dumps(model))) == scores(model)
    )
    document = json.loads(path.read_text())
    document["history"][0]["records"] = document["history"][0]["keys"]
    path.write_text(json.dumps(document))
    with pytest.raises(UnreadableModel, match="history"):
        Classifier.load(path)


def test_predictions_and_refused_samples_add_nothing():
    model = taught()
    before = scores(model)
    with pytest.raises(InvalidSample, match="sample 2"):
        model.learn(ROWS[-2:], [1, "perhaps"])
    assert scores(model) == before


def test_an_explanation_has_plain_notes():
    model, joined = Classifier(time="time", entities=["shop"]), iso(START - 30 * 86_400)
    rows = [
        {"time": iso(START + 60 * at), "shop": at % 20, "amount": 10 + at % 3, "joined": joined}
        for at in range(400)
    ]
    model.learn(rows, [int(at % 20 == 0) for at in range(400)])
    model.patch(
        ignore=[name for name in model.state()["feature_names"] if name[-2:] in ("1h", "1d")]
    )

    def notes(**changes):
        made = model.predict(rows[0] | {"time": iso(START + 24_000)} | changes, explain=True)
        return {one.feature: one.note for one in made.contributions}

    known = notes(amount=500)
    assert known["shop:label_rate_90d"] == (
        "This shop had 20 positive labels in 20 labelled events in about the last 90 days."
    )


def test_where_new_entities_are_risky_that_is_learned_and_said():
    model, shops = Classifier(entities=["shop"], ignore=["shop"]), range(3000)
    rows = [{"shop": at if at % 20 == 0 else at % 7, "amount": at % 3} for at in shops]
    model.learn(rows, [int(at % 20 == 0) for at in shops])
    made = model.predict({"shop": -1, "amount": 1}, explain=True)
    assert made.probability > 0.8
    assert made.contributions[0].note == "This shop is new."


@pytest.mark.parametrize(
    ("feature", "note"),
    [
        ("shop:events_1d", "This shop had 2 events in about the last day."),
        ("shop:since_last", "This shop was last seen 20 minutes earlier."),
        ("shop:amount_vs_usual", "This shop usually has amount 11 ± 1; this event is above that."),
        (
            "shop:ok_rate_7d",
            "This shop had 1 ok label in 2 labelled events in about the last week.",
        ),
        (
            "shop:bad_rate_90d",
            "This shop had 1 bad label in 2 labelled events in about the last 90 days.",
        ),
        ("card:events_1h", "The event has no card."),
        ("joined:days_from_event", "joined is 30 days before this event."),
    ],
)
def test_each_kind_of_feature_has_its_note(feature, note):
    schema = Schema(Settings(time="time", entities=["shop", "card"], classes="open"), Limits())
    history, earlier = MemoryHistory(), {"time": START, "shop": "a"}
    samples = [Sample(earlier | {"amount": 10}, "ok"), Sample(earlier | {"amount": 12}, "bad")]
    history.enrich(batch_of(samples), schema, START)
    row = {"time": START + 1200, "shop": "a", "amount": 99, "joined": iso(START - 30 * 86_400)}
    found = history.look_up(batch_of([Sample(row)], labelled=False), schema, START, False, True)
    made = Prediction(label=0, score=0, probability=0, version=0)
    made.contributions = [Contribution(feature, 1.0)]
    annotate([made], found, schema.settings)
    assert made.contributions[0].note == note
