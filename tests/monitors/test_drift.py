"""Drift alarms: first on real models, then the detector alone on made-up directions."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.drift import (
    IN_TIME_ROWS,
    MAIN_CASES,
    MORE_CASES,
    Case,
    Gaussian,
    delays,
    false_alarms,
    file_alarms,
    normalized,
    shuffled_copy,
)
from dogvane.formats.saved.models import export_model, import_model, pack_model, unpack_model
from dogvane.monitors.drift import detector as drift
from dogvane.monitors.drift import state as drift_state
from dogvane.samples.limits import Limits
from dogvane.samples.rows import rows_of
from dogvane.samples.sample import batch_of_arrays
from dogvane.settings import Patch

CASES = MAIN_CASES | MORE_CASES
PAPER = Case(Gaussian(), normalized(0.05, bias=False))
AUTO = Case(Gaussian())
both_rules = pytest.mark.parametrize("case", [PAPER, AUTO], ids=["normalized", "auto"])


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def learned(case, rng, *stretches, **settings):
    """A model that has had stretches of (rows, degrees)."""
    model = case.model(**settings)
    for rows, degrees in stretches:
        model.learn(case.stream.batch(rng, rows, degrees))
    return model


def one_in_time(found):
    return len(found) == 1 and 0 < found[0] <= IN_TIME_ROWS


@pytest.mark.parametrize("title", MAIN_CASES)
@pytest.mark.slow
def test_two_million_steady_rows_raise_at_most_one_alarm(title, rng):
    assert false_alarms(CASES[title], rng, 2_000_000)["dogvane"] <= 1


@pytest.mark.parametrize(
    ("case", "degrees", "least"), [*((c, 90, 38) for c in MAIN_CASES.values()), (PAPER, 45, 36)]
)
@pytest.mark.slow
def test_a_turn_is_caught_in_time_and_once(case, degrees, least, rng):
    assert sum(one_in_time(delays(case, rng, degrees)["dogvane"]) for _ in range(40)) >= least


@pytest.mark.parametrize("title", MORE_CASES)
@pytest.mark.slow
def test_one_change_is_one_alarm_for_any_rule_and_kind_of_data(title, rng):
    assert one_in_time(delays(CASES[title], rng, 180)["dogvane"])


@pytest.mark.parametrize("eta", [0.0002, 0.002, 0.05, 1])
@pytest.mark.parametrize("start", [[-1, 0.01], [0, 1]])
def test_converging_from_a_bad_start_is_no_drift(eta, start, rng):
    case = Case(Gaussian(), normalized(eta, bias=False, initial_weights=start))
    assert learned(case, rng, (100_000, 0)).alarms == []


def test_annealing_is_no_drift(rng):
    case = Case(Gaussian(), normalized(0.5, anneal={"after": 2000}))
    assert learned(case, rng, (200_000, 0)).alarms == []


def test_a_lone_large_step_between_clean_classes_is_no_drift(rng):
    case = Case(Gaussian(radius=4), {"rule": "standard"})
    assert sum(len(learned(case, rng, (30_000, 0)).alarms) for _ in range(20)) == 0


@both_rules
def test_an_alarm_names_the_turn_and_the_features_that_moved(case, rng):
    case = Case(Gaussian(5), case.settings)
    (alarm,) = learned(case, rng, (20_000, 0), (5000, 90)).alarms
    moves = {move.feature: move for move in alarm.features[:2]}
    assert alarm.number == 1
    assert 70 < math.degrees(alarm.turn) < 110
    assert moves["x0"].before > 0.9 > 0.4 > abs(moves["x0"].after)
    assert moves["x1"].after > 0.7 > 0.2 > abs(moves["x1"].before)


@both_rules
def test_the_direction_shows_a_turn_that_the_error_hides(case, rng):
    (alarm,) = learned(case, rng, (20_000, 0), (5000, 45)).alarms
    assert alarm.cause == "direction"
    assert alarm.error_after == pytest.approx(alarm.error_before, abs=0.06)


@both_rules
def test_the_error_shows_classes_that_blur_without_turning(case, rng):
    model = learned(case, rng, (20_000, 0))
    model.learn(Gaussian(radius=0.5).batch(rng, 20_000))
    (alarm,) = model.alarms
    assert alarm.cause == "error"
    assert alarm.error_before == pytest.approx(0.16, abs=0.02)
    assert alarm.error_after == pytest.approx(0.31, abs=0.06)


@both_rules
def test_a_gradual_turn_is_caught(case, rng):
    steps = [(100, 0.9 * n) for n in range(100)]
    alarms = learned(case, rng, (20_000, 0), *steps, (10_000, 90)).alarms
    assert 20_000 < alarms[0].sample < 30_000
    assert len(alarms) <= 2


@both_rules
def test_it_arms_within_2500_rows_of_the_start_and_of_an_alarm(case, rng):
    model = learned(case, rng, (2000, 0))
    assert not model.report().drift.armed
    model.learn(case.stream.batch(rng, 500))
    assert model.report().drift.armed
    model.learn(case.stream.batch(rng, 10_000))
    model.learn(case.stream.batch(rng, 1000, 90))
    assert (len(model.alarms), model.report().drift.armed) == (1, False)
    model.learn(case.stream.batch(rng, model.alarms[0].sample + 2500 - 13_500, 90))
    assert model.report().drift.armed


@both_rules
def test_each_of_a_series_of_turns_has_its_alarm(case, rng):
    model = learned(case, rng, *((6000, 90 * n) for n in range(11)))
    assert [alarm.sample // 6000 for alarm in model.alarms] == list(range(1, 11))


def test_the_error_is_watched_before_the_band_is_measured(rng):
    slow = Case(Gaussian(), normalized(0.005, initial_weights=[1, 0], bias=False))
    (alarm,) = learned(slow, rng, (600, 0), (1000, 180)).alarms
    assert alarm.cause == "error"


def test_a_larger_sensitivity_catches_smaller_turns_and_zero_none():
    def caught(sensitivity):
        rng = np.random.default_rng(7)
        stretches = (20_000, 0), (2000, 25)
        models = (learned(PAPER, rng, *stretches, drift_sensitivity=sensitivity) for _ in range(30))
        return sum(any(alarm.sample > 20_000 for alarm in model.alarms) for model in models)

    assert 0 == caught(0) <= caught(0.25) < caught(1) < caught(4)


def test_alarms_can_be_turned_off_and_on_again(rng):
    model = learned(PAPER, rng, (20_000, 0))
    model.patch(Patch(drift_sensitivity=0))
    assert not model.report().drift.armed
    model.learn(PAPER.stream.batch(rng, 5000, 180))
    model.patch(Patch(drift_sensitivity=1))
    model.learn(PAPER.stream.batch(rng, 10_000, 180))
    assert model.alarms == []
    model.learn(PAPER.stream.batch(rng, 2000, 90))
    assert len(model.alarms) == 1


def test_a_patched_rate_is_no_drift(rng):
    model = learned(Case(Gaussian(), normalized(0.01)), rng, (30_000, 0))
    model.patch(Patch(eta=1.0))
    model.learn(Gaussian().batch(rng, 30_000))
    assert model.alarms == []


@both_rules
def test_alarms_survive_any_split_and_any_saving(case, rng):
    batches = [case.stream.batch(rng, 5000, degrees) for degrees in (0, 0, 90, 90, 270)]
    whole, pieces = case.model(), case.model()
    for batch in batches:
        whole.learn(batch)
        cuts = [0, *sorted(rng.choice(np.arange(1, 1000), 8, replace=False)), len(batch)]
        for n in range(len(cuts) - 1):
            pieces.learn(rows_of(batch, cuts[n], cuts[n + 1]))
            pieces = unpack_model(pack_model(pieces))
    assert len(whole.alarms) == 2
    assert pieces.alarms == whole.alarms


def test_an_exported_model_stays_armed(rng):
    model = import_model(export_model(learned(AUTO, rng, (10_000, 0))), Limits())
    model.learn(AUTO.stream.batch(rng, 2000, 45))
    assert [alarm.cause for alarm in model.alarms] == ["direction"]


@pytest.mark.parametrize("rule", ["auto", "normalized", "standard"])
def test_rows_of_zeros_with_one_label_raise_nothing(rule):
    model = Case(Gaussian(), {"rule": rule}).model()
    model.learn(batch_of_arrays(np.zeros((20_000, 2)), np.ones(20_000)))
    assert model.alarms == []


def test_a_file_that_turns_alarms_in_order_and_not_shuffled(tmp_path, rng):
    batches = [AUTO.stream.batch(rng, 6000, degrees) for degrees in (0, 90)]
    table = np.vstack([np.c_[batch.features.values, batch.labels.codes] for batch in batches])
    path, folder = tmp_path / "turning.csv", tmp_path / "shuffled"
    folder.mkdir()
    np.savetxt(path, table, "%.4g", ",", header="a,b,label", comments="")
    rows, alarms, armed_rows = file_alarms(path, {})
    assert (rows, alarms) == (12_000, 1)
    assert 7000 < armed_rows < 8000
    assert file_alarms(shuffled_copy(path, folder, rng), {})[1] == 0


def test_the_benchmark_shows_its_peers_the_real_mistakes(rng):
    pytest.importorskip("river")
    found = delays(PAPER, rng, 180, with_peers=True, steady_rows=5000)
    assert 0 < found["ADWIN"][0] < IN_TIME_ROWS


def look(state, weights, mistakes=10, slight=False):
    classes, features = weights.shape
    bias = np.full(classes, 0.1)
    return drift.observe(state, weights, bias, classes, features, mistakes, 1.0, False, slight)


def test_spare_room_and_growth_change_nothing(rng):
    tight, roomy, alarms = drift_state.new_state(), drift_state.new_state(5, 90), 0
    for n in range(600):
        classes, features = 1 + 2 * (n > 100), 2 + n // 8
        weights = rng.normal(0, 0.01, (classes, features))
        weights[:, int(n > 400)] = 1
        tight = drift_state.restored(drift_state.compact(tight), classes, features)
        raised = look(tight, weights)
        assert look(roomy, weights) == raised
        alarms += raised
    assert alarms == 1
    assert drift_state.compact(tight).tobytes() == drift_state.compact(roomy).tobytes()


def test_a_state_with_no_room_is_refused():
    with pytest.raises(ValueError, match="no room"):
        look(drift_state.new_state(1, 2), np.ones((1, 3)))


def test_a_turn_that_does_not_last_is_dropped(rng):
    def alarms(turned_looks):
        state = drift_state.new_state(1, 2)
        angles = rng.normal(0, 0.02, 400)
        angles[300 : 300 + turned_looks] = math.pi / 2
        return sum(look(state, np.array([[math.cos(a), math.sin(a)]])) for a in angles)

    assert (alarms(1), alarms(100)) == (0, 1)


@pytest.mark.parametrize(
    ("mistakes", "slight", "alarms"), [(10, False, 1), (2, False, 0), (10, True, 0), (30, True, 1)]
)
def test_a_turn_that_is_slight_or_lowers_the_error_raises_no_alarm(rng, mistakes, slight, alarms):
    state, angles = drift_state.new_state(1, 2), rng.normal(0, 0.02, 340)
    angles[300:] = math.pi / 2
    raised = [
        look(state, np.array([[math.cos(a), math.sin(a)]]), mistakes if n >= 300 else 10, slight)
        for n, a in enumerate(angles)
    ]
    assert sum(raised) == alarms


def test_a_burst_of_mistakes_is_drift_only_where_bursts_are_not_usual(rng):
    def late_alarms(rates):
        state, weights = drift_state.new_state(1, 2), np.ones((1, 2))
        mistakes = rng.binomial(drift.LOOK_ROWS, np.repeat(rates, 4)).tolist()
        return sum([look(state, weights, n) for n in mistakes][40:])

    burst = [0.45, 0.05, 0.05]
    assert late_alarms(burst * 300) == 0
    assert late_alarms([0.18] * 897 + burst) == 1


def test_a_wide_model_is_seldom_asked_for_its_weights():
    state, weights, asked = drift_state.new_state(1, 65_536), np.ones((1, 65_536)), 0
    for _ in range(1000):
        asked += drift.wants_direction(state, 1, 65_536, 1.0)
        look(state, weights)
    assert 16 < asked * 65_536 / (1000 * drift.LOOK_ROWS) < 34
    assert drift.is_armed(state, 1.0)


def saved_state():
    state, rng = drift_state.new_state(1, 2), np.random.default_rng(7)
    for _ in range(100):
        look(state, rng.normal(1, 0.1, (1, 2)))
    return drift_state.compact(state)


def changed(state, at, value):
    state[at] = value
    return state


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda state: state[:0], "finite numbers"),
        (lambda state: changed(state, -1, math.nan), "finite numbers"),
        (lambda state: state[:9], "cut short"),
        (lambda state: state[:-1], "does not fit"),
        (lambda state: changed(state, drift_state.FEATURE_ROOM, 1e9), "does not fit"),
        (lambda state: changed(state, drift_state.CLASSES, 1.5), "does not fit"),
        (lambda state: changed(state, drift_state.AGE, -1), "out of range"),
        (lambda state: changed(state, drift_state.RATE, 2), "out of range"),
        (lambda state: changed(state, -1, 2), "out of range"),
    ],
)
def test_a_spoiled_state_is_refused(spoil, message):
    with pytest.raises(ValueError, match=message):
        drift_state.restored(spoil(saved_state()), 1, 2)


def test_a_state_of_another_layout_starts_afresh():
    assert drift.is_armed(drift_state.restored(saved_state(), 1, 2), 1.0)
    other = changed(saved_state(), drift_state.VERSION, 99)
    assert not drift.is_armed(drift_state.restored(other, 1, 2), 1.0)


@settings(deadline=None, derandomize=True, database=None, max_examples=200)
@given(
    st.dictionaries(
        st.integers(drift_state.LOOKS_LEFT, drift_state.HEADER - 1),
        st.sampled_from([0, 1e-300, 0.5, 1, 7, 1e9, 1e30]),
        max_size=8,
    ),
    st.sampled_from([0, 1e-160, 1, 1e60]),
    st.sampled_from([0, 10, drift.LOOK_ROWS]),
)
def test_any_state_that_loads_runs_and_loads_again(changes, size, mistakes):
    saved = changed(saved_state(), list(changes), list(changes.values()))
    try:
        state = drift_state.restored(saved, 1, 2)
    except ValueError:
        return
    for n in range(60):
        if look(state, size * np.array([[1.0, n % 7 - 3]]), mistakes):
            change = drift.last_change(state)
            assert 0 <= change.turn <= math.pi
            assert 0 <= change.error_after <= 1
        drift_state.restored(drift_state.compact(state), 1, 2)
