"""Frames, Arrow tables and sparse matrices mean the same in process and through a server."""

import io
from datetime import datetime, timedelta
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.pipeline import make_pipeline

from dogvane import Classifier
from dogvane.formats.files.reader import decode_table
from dogvane.sklearn import DogvaneClassifier
from dogvane_client import Client, InvalidSample, tables
from tests.support.models import make

LABELS = [0, 1] * 10
IDS = [2**60, 2**60 + 1] * 10


@pytest.fixture(params=["in process", "served"])
def weights_after(request, name):
    """Teach a new model, and give its weights by name."""

    def in_process(rows, labels=LABELS, weights=None, **settings):
        model = Classifier(**settings)
        model.learn(rows, labels, weights)
        return model.weights()["weights"]

    def served(rows, labels=LABELS, weights=None, **settings):
        names.append(model := f"{name}-{len(names)}")
        with Client(request.getfixturevalue("server").url) as client:
            client.create(model, **settings)
            client.feed(model, rows, labels, weights=weights, wait=True)
            return client.weights(model)["weights"]

    names = []
    return served if request.param == "served" else in_process


GAPPY = [None, *IDS[1:]]
TABLES = {
    "int64": pd.DataFrame({"x0": IDS, "x1": 0.5}),
    "with a gap": pd.DataFrame({"x0": pd.array(GAPPY, "Int64"), "x1": 0.5}),
    "a category with a gap": pd.DataFrame({"x0": pd.Categorical(pd.array(GAPPY, object)), "x1": 1}),
    "Arrow": pa.table({"x0": pa.array(GAPPY, pa.uint64()), "x1": [0.5] * 20}),
    "without names": pd.DataFrame({0: IDS, 1: 0.5}),
    "an array": np.column_stack([IDS, [1] * 20]),
}


@pytest.mark.parametrize("form", TABLES)
@pytest.mark.slow
def test_long_ids_beside_floats_stay_apart(weights_after, form):
    weights = weights_after(TABLES[form])
    assert weights[f"x0={IDS[0]}"] < 0 < weights[f"x0={IDS[1]}"]


@pytest.mark.parametrize("form", ["int64", "without names", "an array"])
def test_the_scikit_learn_adapter_keeps_long_ids_apart(form):
    assert DogvaneClassifier().fit(TABLES[form], LABELS).predict(TABLES[form]).tolist() == LABELS


def test_a_feature_that_is_a_number_stays_one_however_large():
    model = Classifier()
    model.learn([{"size": size * 2.0**60} for size in LABELS], LABELS)
    assert model.predict(pd.DataFrame({"size": [2**60]})) == model.predict([{"size": 2.0**60}])


def test_durations_are_seconds(weights_after):
    seconds = [90.5, None, *range(18)]
    spans = [None if s is None else timedelta(seconds=s) for s in seconds]
    expected = weights_after([{"age": s} for s in seconds])
    assert weights_after([{"age": None if s is None else f"PT{s}S"} for s in seconds]) == expected
    as_numpy = [{"age": np.timedelta64(span, "us")} for span in spans]
    for rows in (pd.DataFrame({"age": spans}), pa.table({"age": spans}), as_numpy):
        assert weights_after(rows) == expected
    assert weights_after([{"age": span} for span in spans]) == expected
    assert weights_after(pd.DataFrame({"age": spans}).astype(str)) == expected


def test_an_arrow_map_is_an_object(weights_after):
    objects = [{"a": 1.5, "b": 2.0}, {"b": -1.0}] * 10
    table = pa.table({"m": pa.array(objects, pa.map_(pa.string(), pa.float64()))})
    expected = weights_after([{"m": one} for one in objects])
    for rows in (table, table.to_pandas(), table.to_pandas(types_mapper=pd.ArrowDtype)):
        assert weights_after(rows) == expected


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("column", "names"),
    [
        (pa.array([datetime(2026, 5, 4, 7)]).dictionary_encode(), {"f:hour=07", "f:weekday=Mon"}),
        (pa.array([timedelta(1)]).dictionary_encode(), {"f"}),
        (pa.array([20]).dictionary_encode(), {"f=20"}),
        (pa.array([UUID(int=1).bytes], pa.uuid()), {f"f={UUID(int=1)}"}),
        (pa.array(["10001"], pa.string_view()), {"f=10001"}),
        (pa.array(np.ones(1, "f2")), {"f"}),
    ],
    ids=lambda given: str(getattr(given, "type", "")),
)
def test_an_arrow_type_means_the_same_by_every_route(column, names):
    table = pa.table({"f": column})
    for rows in (table, table.to_pandas(types_mapper=pd.ArrowDtype), table.to_pandas()):
        (model := Classifier()).learn(rows, [1])
        assert model.weights()["weights"].keys() == names
    table = table.append_column("label", [[1]])
    parquet.write_table(table, as_parquet := io.BytesIO())
    with pa.ipc.new_stream(as_arrow := io.BytesIO(), table.schema) as stream:
        stream.write_table(table)
    for body in (as_parquet, as_arrow):
        (model := make()).learn(decode_table(body.getvalue(), {}, None, True, None)[0])
        assert model.weights().weights.keys() == names


def test_compact_dates_have_their_true_weekdays(weights_after):
    frame = pd.DataFrame({"day": [20260504, 20260508] * 10})
    weights = weights_after(frame, types={"day": "time"})
    assert weights.keys() == {"day:weekday=Mon", "day:weekday=Fri"}


@pytest.mark.parametrize("types", [None, {"at": "time"}])
@pytest.mark.parametrize("form", ["%m/%d/%Y %H:%M", "%d/%m/%y %H:%M"])
def test_a_frames_column_settles_the_order_of_day_and_month(weights_after, form, types):
    at = pd.Series(pd.date_range("2026-05-04", periods=20, freq="19h"))
    expected = weights_after(pd.DataFrame({"at": at}))
    assert weights_after(pd.DataFrame({"at": at.dt.strftime(form)}), types=types) == expected


def test_a_frames_dates_that_show_no_order_are_refused_unless_they_are_names(weights_after):
    frame = pd.DataFrame({"day": ["5/5/2026", "5/4/2026"] * 10})
    with pytest.raises(ValueError, match=r"sample 2, feature 'day'.*day or the month first"):
        weights_after(frame)
    frame = pd.DataFrame({"day": ["5/14/2026", "5/4/2026"] * 10})
    assert weights_after(frame, types={"day": "category"}).keys() == {
        "day=5/14/2026",
        "day=5/4/2026",
    }


def test_a_single_date_in_either_order_gives_its_hour_and_no_weekday(weights_after):
    events = [{"at": "5/4/2026 7:10"}, {"at": "5/14/2026 9:00"}] * 10
    assert weights_after(events).keys() == {"at:hour=07", "at:hour=09", "at:weekday=Thu"}


@pytest.mark.slow
def test_a_frame_reads_odd_values_among_numbers_as_a_request_does(weights_after):
    values = ["N/A", "12.5", "", Decimal("2.5"), *range(16)]
    expected = weights_after([{"n": value} for value in [None, 12.5, None, *values[3:]]])
    assert weights_after(pd.DataFrame({"n": values})) == expected


def test_a_weight_of_0_teaches_nothing(weights_after):
    frame = pd.DataFrame({"amount": np.arange(20.0) ** 2, "shop": ["a", "b", "c", "d"] * 5})
    kept = np.arange(20) % 4 != 3
    expected = weights_after(frame[kept], np.array(LABELS)[kept])
    assert weights_after(frame, weights=kept.astype(float)) == expected


@pytest.mark.parametrize(
    "labels",
    [
        np.ma.masked_array([0, 1, 1], [False, False, True]),
        pa.array(["a", "b", None]).dictionary_encode(),
        pd.Series(pa.array(["a", "b", None]).dictionary_encode().to_pandas()),
        pd.array([0, 1, None], "Int64"),
    ],
    ids=["masked", "an Arrow dictionary", "a category", "Int64"],
)
def test_a_null_label_is_refused_at_its_row(labels):
    for learn in (Classifier().learn, DogvaneClassifier().fit):
        with pytest.raises(ValueError, match=r"^sample 3: the label is missing"):
            learn(np.eye(3), labels)


def test_a_masked_feature_is_missing(weights_after):
    values = np.arange(40.0).reshape(20, 2)
    gappy = np.where(values % 3 == 0, np.nan, values)
    assert weights_after(np.ma.masked_where(values % 3 == 0, values)) == weights_after(gappy)


def test_a_gap_in_a_table_of_labels_withdraws_nothing():
    frame = pd.DataFrame({"id": IDS[:2], "label": [1, None]})
    with pytest.raises(InvalidSample, match=r"^sample 2: the label is missing"):
        next(tables.late_labels(frame))
    assert list(tables.late_labels(frame.assign(void=[None, True]))) == [
        {"id": IDS[0], "label": 1},
        {"id": IDS[1], "void": True},
    ]


def test_a_model_fitted_on_a_category_takes_the_plain_numbers():
    frame = pd.DataFrame({"shop": [14, 15] * 10, "amount": 1.5})
    typed = frame.astype({"shop": "category"})
    model = DogvaneClassifier().fit(typed, LABELS)
    assert model.predict_proba(frame).tolist() == model.predict_proba(typed).tolist()
    assert "shop=14" in model.model_.weights()["weights"]


def test_a_wide_sparse_matrix_is_learned_by_its_values_that_are_not_zero(weights_after):
    columns = [7, 2**19] * 10
    matrix = sparse.coo_array((np.ones(20), (range(20), columns)), shape=(20, 2**20))
    weights = weights_after(matrix)
    assert len(weights) < 10
    assert weights["nonzero0=7"] < 0 < weights[f"nonzero128={2**19}"]


def test_a_sparse_matrix_of_middling_width_suits_the_model_that_it_meets(server, name, tmp_path):
    matrix = sparse.random_array((20, 1100), density=0.01, rng=0).tocsr()
    with Client(server.url) as client:
        client.feed(name, matrix, LABELS, wait=True)
        (as_lists := Classifier()).learn(matrix.toarray(), LABELS)
        assert client.weights(name)["weights"] == as_lists.weights()["weights"]
        assert as_lists.predict(matrix) == as_lists.predict(matrix.toarray())
        (without_zeros := Classifier()).learn(matrix, LABELS)
        without_zeros.save(tmp_path / "model")
        client.import_from(f"{name}-2", tmp_path / "model")
        scores = [made["score"] for made in client.predict(f"{name}-2", matrix)]
        assert scores == pytest.approx([made.score for made in without_zeros.predict(matrix)])


def test_a_narrow_sparse_matrix_is_its_dense_form(weights_after):
    matrix = sparse.random_array((20, 5), density=0.4, rng=0)
    assert weights_after(matrix) == weights_after(matrix.toarray())


def test_a_pipeline_may_hash_its_words():
    texts, labels = ["win a prize", "lunch at noon", ""] * 20, ["spam", "ham", "ham"] * 20
    model = make_pipeline(HashingVectorizer(), DogvaneClassifier()).fit(texts, labels)
    assert model.predict(["win prize", "at noon"]).tolist() == ["spam", "ham"]
