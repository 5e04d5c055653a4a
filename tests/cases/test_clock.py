"""The deadline clock, on simulated feeds of labels. Times are in days."""

from dataclasses import dataclass

import msgspec
import numpy as np
import pytest

from dogvane.cases.clock import DeadlineClock

DEADLINE = 30.0
TICK = DEADLINE / 100
SEEDS = range(3)


def cases(seed, days, per_day=300, share=0.03):
    """The times of all cases, and for each fraud its time and when its chargeback comes."""
    random = np.random.default_rng(seed)
    times = np.sort(random.uniform(0, days, int(days * per_day)))
    frauds = times[random.random(len(times)) < share]
    delays = np.minimum(random.lognormal(np.log(5), 0.8, len(frauds)), 29)
    return times, frauds, frauds + delays


def held_back(arrivals, start, end, backlog_days=0.0):
    """The labels of an outage come at its end, in no order, over `backlog_days`."""
    backlog = end + np.random.default_rng(0).uniform(0, backlog_days, len(arrivals))
    return np.where((arrivals > start) & (arrivals < end), backlog, arrivals)


@dataclass
class Run:
    clock: DeadlineClock
    days: np.ndarray
    silent: np.ndarray
    behind: np.ndarray
    wrong_defaults: int

    def at(self, day):
        return np.searchsorted(self.days, day)


def play(times, frauds, arrivals, days, unit=1.0, each_tick=None):
    clock, ticks = DeadlineClock(), np.arange(0, days, TICK)
    silent, behind, wrong = [], [], np.zeros(len(frauds), bool)
    for now in ticks.tolist():
        clock.advance(now * unit, DEADLINE * unit)
        clock.opened(int(np.diff(np.searchsorted(times, [now - TICK, now]))[0]))
        ages = now - frauds[(arrivals > now - TICK) & (arrivals <= now)]
        clock.labelled(ages * unit, np.ones(len(ages), bool))
        due = clock.due(DEADLINE * unit) / unit
        wrong |= (frauds <= due) & (arrivals > now)
        silent.append(clock.silent)
        behind.append(now - DEADLINE - due)
        if each_tick:
            each_tick(clock, now)
    return Run(clock, ticks, np.array(silent), np.array(behind), int(wrong.sum()))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("period", [None, 1, 7])
@pytest.mark.slow
def test_a_steady_or_batched_feed_is_never_silent(seed, period):
    times, frauds, arrivals = cases(seed, 300)
    run = play(times, frauds, np.ceil(arrivals / period) * period if period else arrivals, 300)
    assert not run.silent.any()
    assert np.median(run.behind) < 3 + (period or 0)


def test_deadlines_are_punctual_where_labels_come_long_before_them():
    times, frauds, _ = cases(0, 120)
    assert play(times, frauds, frauds + 4, 120).behind.max() < 1e-9


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("unit", [0.25, 86_400])
@pytest.mark.parametrize("backlog_days", [0, 15])
def test_an_outage_and_its_backlog_cause_no_wrong_default(seed, unit, backlog_days):
    times, frauds, arrivals = cases(seed, 180)
    run = play(times, frauds, held_back(arrivals, 60, 120, backlog_days), 180, unit)
    assert run.silent[run.at(66) : run.at(120)].all()
    assert not run.silent[: run.at(60)].any()
    assert not run.silent[run.at(122 + backlog_days) :].any()
    assert run.wrong_defaults == 0
    assert run.behind[run.at(152 + backlog_days) :].min() < 1


def test_a_weekly_feed_that_stops_is_silent_before_any_wrong_default():
    times, frauds, arrivals = cases(0, 180)
    weekly = np.ceil(np.minimum(arrivals, frauds + 22) / 7) * 7
    run = play(times, frauds, held_back(weekly, 60, 119), 180)
    assert run.silent[run.at(78) : run.at(118)].all()
    assert not run.silent[-1]
    assert run.wrong_defaults == 0


def test_the_first_part_of_a_backlog_closes_no_case():
    times, frauds, arrivals = cases(0, 150)
    arrivals = held_back(arrivals, 60, 150)
    arrivals[np.flatnonzero(arrivals == 150)[::5]] = 120
    run = play(times, frauds, arrivals, 149)
    assert run.silent[run.at(66) :].all()
    assert run.wrong_defaults == 0


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("analysts_share", [0.0, 0.15, 0.3, 0.6, 0.75])
@pytest.mark.slow
def test_ages_keep_the_rate_of_fraud_right_when_chargebacks_stop(seed, analysts_share):
    times, frauds, arrivals = cases(seed, 160)
    random = np.random.default_rng(seed)
    quick = random.random(len(frauds)) < analysts_share
    usual = np.where(quick, frauds + random.exponential(0.3, len(frauds)), arrivals)
    arrivals, delays = np.where(quick, usual, held_back(usual, 60, 120)), np.sort(usual - frauds)
    ratios = []

    def weigh(clock, now):
        if now > 40:
            ages = clock.ages(times[times <= now][::10])
            weights = np.searchsorted(delays, ages) / len(delays)
            ratios.append((arrivals <= now).sum() / (10 * weights.sum()) / len(frauds))

    run = play(times, frauds, arrivals, 160, each_tick=weigh)
    assert run.silent[run.at(70) : run.at(120)].all()
    assert run.wrong_defaults == 0
    assert np.abs(np.array(ratios) * len(times) - 1).max() < 0.15


@pytest.mark.parametrize("seed", SEEDS)
def test_one_positive_a_month_never_holds_deadlines_up(seed):
    times, frauds, arrivals = cases(seed, 900, per_day=30, share=1 / 900)
    run = play(times, frauds, arrivals, 900)
    assert not run.silent.any()
    assert np.quantile(run.behind, 0.9) < 1


def test_nothing_is_usual_before_a_few_batches():
    times, frauds, _ = cases(0, 100)
    arrivals = np.where(frauds < 14, np.ceil(frauds / 7) * 7, np.inf)
    run = play(times, frauds, arrivals, 100)
    assert not run.silent.any()
    assert run.behind.max() < 1e-9


@pytest.mark.parametrize("delay", [None, 1, 20, 28])
def test_labels_that_stop_and_start_with_the_cases_are_no_silence(delay):
    times, frauds, arrivals = cases(0, 260)
    arrivals = frauds + delay if delay else arrivals
    kept = (frauds < 80) | (frauds > 180)
    run = play(times[(times < 80) | (times > 180)], frauds[kept], arrivals[kept], 260)
    assert not run.silent.any()
    assert run.behind[run.at(130)] < 1e-9


def test_deadlines_go_on_when_labels_resume_without_a_backlog():
    times, frauds, arrivals = cases(0, 180)
    run = play(times, frauds, np.where((arrivals > 60) & (arrivals < 120), np.inf, arrivals), 180)
    assert run.silent[run.at(119)]
    assert not run.silent[run.at(150) :].any()
    assert run.behind[run.at(176) :].min() < 1


@pytest.mark.parametrize("kept_share", [0.05, 0.3, 0.5])
def test_a_lasting_fall_becomes_usual(kept_share):
    times, frauds, arrivals = cases(0, 330)
    kept = (frauds < 60) | (np.random.default_rng(1).random(len(frauds)) < kept_share)
    run = play(times, frauds[kept], arrivals[kept], 330)
    assert run.silent[run.at(240) :].mean() < 0.1
    assert run.behind[run.at(270) :].min() < 1


def test_labels_that_become_quicker_are_no_lasting_silence():
    times, frauds, _ = cases(0, 260)
    run = play(times, frauds, frauds + np.where(frauds < 80, 20, 3), 260)
    assert not run.silent[run.at(150) :].any()
    assert run.behind[-1] < 1


def test_a_dead_feed_stays_silent_until_the_user_says_that_nothing_is_missing():
    times, frauds, arrivals = cases(0, 240)
    clock = play(times, frauds, np.where(arrivals > 60, np.inf, arrivals), 240).clock
    assert clock.silent
    clock.complete_through(100.0)
    assert clock.silent
    assert clock.complete_until(DEADLINE) == pytest.approx(70)
    clock.complete_through(1e9)
    assert not clock.silent
    assert clock.due(DEADLINE) == clock.reading - DEADLINE


def test_downtime_and_steps_of_the_clock_do_not_count():
    clock = DeadlineClock()
    for now, running in [(1000, 1), (1010, 1), (1500, 0), (1505, 1), (1504, 1), (1506, 1)]:
        clock.advance(now, DEADLINE, bool(running))
    assert clock.reading == 16
    assert [clock.reading_at(time) for time in (990, 1005, 1200, 1503)] == [-10, 5, 10, 13]
    assert [clock.complete_until(deadline) for deadline in (30, 10, 1)] == [986, 1006, 1505]
    clock.advance(200, DEADLINE)
    clock.advance(201, DEADLINE)
    assert clock.reading == 17


def test_a_saved_clock_is_small_and_the_same():
    times, frauds, arrivals = cases(0, 90)
    clock = play(times, frauds, held_back(arrivals, 60, 120), 90).clock
    saved = msgspec.json.encode(clock)
    assert msgspec.json.decode(saved, type=DeadlineClock) == clock
    assert len(saved) < 12_000
    assert clock.median_delay_seconds == pytest.approx(5, rel=0.25)
    assert clock.last_label_at == pytest.approx(60, abs=0.7)


def test_labels_that_come_at_once_are_not_missed_when_traffic_ends():
    clock = DeadlineClock()
    for day in range(200):
        clock.advance(float(day), DEADLINE)
        if day < 100 and day % 3 == 0:
            clock.opened(300)
            clock.labelled(np.zeros(30), np.ones(30, bool))
        assert not clock.silent
