import doctest
import json
import math
from pathlib import Path

import numpy as np
import pytest

from dogvane import theory
from dogvane.errors import InvalidInput
from dogvane.theory import distance_to_law, jump_density, largest_eta, limit_angle, stationary_law
from dogvane.theory.circle import Chain
from dogvane.theory.sphere import Diffusion

pytestmark = pytest.mark.slow

NAN, INF = math.nan, math.inf
MANUAL = Path(__file__).parents[2] / "docs" / "background/theory.md"


def cdf(x):
    return math.erfc(-x / math.sqrt(2)) / 2


def pdf(x):
    return math.exp(-x * x / 2) / math.sqrt(2 * math.pi)


def chains(separation, eta, start, samples, *, count, features=2, noise_sd=1.0):
    """The weights of many independent runs of the rule as the paper writes it."""
    rng = np.random.default_rng(0)
    w = np.zeros((count, features))
    w[:, :2] = math.cos(start), math.sin(start)
    for _ in range(samples):
        z = rng.standard_normal(w.shape)
        z[:, 0] += separation
        z[:, 1] *= noise_sd
        w += eta * z * (np.einsum("ij,ij->i", w, z) <= 0)[:, None]
        w /= np.sqrt(np.einsum("ij,ij->i", w, w))[:, None]
    return w


def angles_of(w):
    return np.arctan2(w[:, 1], w[:, 0])


@pytest.mark.parametrize(
    ("separation", "eta", "angle_sd", "error", "bayes", "gap"),
    [
        (0.5, 0.1, 0.3301, 0.31803, 0.30854, 0.01690),
        (1, 1, 0.8169, 0.24142, 0.15866, 0.1587),
        (1, 0.5, 0.5696, 0.20074, 0.15866, 0.1301),
        (1, 0.1, 0.2291, 0.16516, 0.15866, 0.01816),
        (1, 0.02, 0.1005, 0.15988, 0.15866, 0.003264),
        (2, 0.1, 0.1601, 0.02424, 0.02275, 0.005514),
    ],
)
def test_the_law_matches_figures_computed_apart(separation, eta, angle_sd, error, bayes, gap):
    law = stationary_law(separation, eta)
    assert (law.angle_sd, law.spectral_gap) == pytest.approx((angle_sd, gap), rel=1e-3)
    assert (law.error, law.bayes_error) == pytest.approx((error, bayes), abs=1e-5)


@pytest.mark.parametrize(("separation", "eta"), [(1, 1e-3), (0.5, 1e-5), (10, 1e-9)])
def test_small_rates_reach_the_closed_forms(separation, eta):
    law = stationary_law(separation, eta)
    assert law.angle_sd**2 / (eta / (2 * separation)) == pytest.approx(1, abs=3e-3)
    assert law.excess_error / (eta * pdf(separation) / 4) == pytest.approx(1, abs=3e-3)
    assert law.spectral_gap / (eta * separation * cdf(-separation)) == pytest.approx(1, abs=3e-3)


@pytest.mark.parametrize(("separation", "eta"), [(1, 0.003), (0.05, 0.015), (1, 1e6), (6, 0.3)])
def test_the_figures_hardly_depend_on_the_grid(separation, eta):
    def figures(chain):
        return np.array(
            [chain.law @ chain.angles**2, chain.law @ chain.rates, chain.spectral_gap()]
        )

    ratios = figures(Chain(separation, eta)) / figures(Chain(separation, eta, quarter=64))
    assert ratios == pytest.approx(1, abs=5e-3)


def test_the_jump_density_sums_to_the_chance_of_a_mistake():
    rng = np.random.default_rng(1)
    jumps = np.linspace(-math.pi, math.pi, 4000, endpoint=False)
    for _ in range(25):
        a, eta, angle = rng.uniform(0, 10), 10 ** rng.uniform(-2, 1), rng.uniform(-3.14, 3.14)
        total = jump_density(a, eta, angle, jumps).mean() * 2 * math.pi
        assert total / cdf(-a * math.cos(angle)) == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize(("separation", "eta"), [(1, 0.2), (0.3, 50)])
def test_simulated_weights_follow_the_law(separation, eta):
    law = stationary_law(separation, eta)
    angles = angles_of(chains(separation, eta, 2.0, 250, count=8000))
    chances = np.linspace(0.05, 0.95, 19)
    below = (angles[:, None] <= law.quantile(chances)).mean(axis=0)
    assert below == pytest.approx(chances, abs=0.02)


def test_density_cdf_and_quantile_agree():
    law = stationary_law(1, 0.003)
    grid = np.linspace(-4, 4, 40001)
    assert np.cumsum(law.density(grid)) * 2e-4 == pytest.approx(law.cdf(grid), abs=2e-3)
    assert law.cdf([-4, 0, 4]) == pytest.approx([0, 0.5, 1])
    assert law.cdf(law.quantile([0.01, 0.7])) == pytest.approx([0.01, 0.7])


def test_the_mixing_time_is_when_runs_from_the_worst_start_come_within_a_quarter():
    law, chain = stationary_law(1, 0.1), Chain(1, 0.1, quarter=32)
    samples = law.mixing_samples
    worst = max(np.linspace(0, math.pi, 32), key=lambda start: chain.distances(start, [samples]))
    before, after = distance_to_law(1, 0.1, worst, [samples - 1, samples])
    assert before > 0.25 >= after

    angles = angles_of(chains(1, 0.1, worst, samples, count=20_000))
    shares = np.histogram(law.cdf(angles), bins=50, range=(0, 1))[0] / len(angles)
    assert np.abs(shares - 1 / 50).sum() / 2 == pytest.approx(0.25, abs=0.015)


def test_weights_that_wait_for_their_first_mistake_have_not_mixed():
    law = stationary_law(5, 2)
    assert law.mixing_samples == pytest.approx(math.log(4) / cdf(-5), rel=0.01)


def test_the_distance_falls_at_the_spectral_gap():
    first, early, late = distance_to_law(1, 0.1, 1.0, [0, 600, 700])
    assert first == pytest.approx(1)
    assert 1 - (late / early) ** 0.01 == pytest.approx(0.01816, rel=0.01)


def test_identical_classes_give_an_even_law_and_a_warning():
    law = stationary_law(0, 0.001)
    assert law.angle_sd == pytest.approx(math.pi / math.sqrt(3), rel=1e-4)
    assert law.error == 0.5
    assert law.spectral_gap == pytest.approx(0.001**2 / 4, rel=0.01)
    assert "every angle" in law.warnings[0]


@pytest.mark.parametrize("features", [2, 3, 1_000_000])
def test_every_corner_of_the_range_gives_finite_figures(features):
    for separation in (0, 10):
        for eta in (1e-9, 1e6 if features == 2 else 1e-4):
            law = stationary_law(separation, eta, features)
            json.dumps(law.shown(), allow_nan=False)
            assert 0 < law.spectral_gap <= law.error
            assert law.bayes_error <= law.error <= 0.5
            assert 0 < law.angle_sd < 1.82


def test_many_features_reach_the_closed_forms():
    law = stationary_law(1.5, 1e-5, features=101)
    assert law.angle_sd**2 == pytest.approx(100 * 1e-5 / 3, rel=2e-3)
    assert law.excess_error == pytest.approx(100 * 1e-5 * pdf(1.5) / 4, rel=2e-3)
    assert law.spectral_gap == pytest.approx(1e-5 * 1.5 * cdf(-1.5), rel=2e-3)
    assert (law.method, law.mixing_samples, law.warnings) == ("small_eta", None, ())


def test_many_features_match_a_simulation_where_the_law_is_wide():
    law = stationary_law(0.5, 0.05, features=24)
    angles = np.arccos(chains(0.5, 0.05, 0, 800, count=500, features=24)[:, 0])
    assert np.sqrt(np.mean(angles**2)) == pytest.approx(law.angle_sd, rel=0.025)
    assert math.sqrt(23 * 0.05) > 1.1 * law.angle_sd  # where the closed form is well off


@pytest.mark.parametrize("separation", [0.001, 0.1, 2])
def test_the_small_rate_law_agrees_with_the_chain_at_two_features(separation):
    chain, diffusion = Chain(separation, 0.002, quarter=64), Diffusion(separation, 0.002, 2)
    assert diffusion.spectral_gap() == pytest.approx(chain.spectral_gap(), rel=0.01)
    spread = diffusion.law @ diffusion.angles**2
    assert spread == pytest.approx(chain.law @ chain.angles**2, rel=0.01)


def test_a_rate_too_large_for_many_features_warns_and_then_is_refused():
    assert "rough" in stationary_law(1, 0.1, features=16).warnings[0]
    with pytest.raises(InvalidInput, match=r"only for small steps, up to eta 0\.195"):
        stationary_law(1, 0.2, features=16)


@pytest.mark.parametrize(("excess", "features"), [(0.01, 2), (1e-5, 2), (0.01, 16), (1e-4, 500)])
def test_the_largest_rate_keeps_the_excess_and_a_little_more_does_not(excess, features):
    eta = largest_eta(1, excess, features)
    assert stationary_law(1, eta, features).excess_error <= excess
    assert stationary_law(1, eta * 1.011, features).excess_error > excess


def test_unequal_variances_lead_small_steps_astray():
    assert math.degrees(limit_angle(1, 0.3)) == pytest.approx(68, abs=0.1)
    critical = math.sqrt(1 - cdf(-1) / pdf(1))
    assert limit_angle(1, critical - 0.001) > 0 == limit_angle(1, critical + 0.001)
    angles = angles_of(chains(1, 0.01, 0.5, 8000, count=100, noise_sd=0.3))
    assert np.abs(angles).mean() == pytest.approx(limit_angle(1, 0.3), abs=0.02)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        *[(stationary_law, (a, 0.1), "separation must be") for a in (-1, NAN, INF, 11)],
        *[(stationary_law, (1, eta), "eta must be") for eta in (0, -1, 1e-10, 1e7, NAN, INF)],
        *[(stationary_law, (1, 0.1, d), "number of features") for d in (1, 2.5, 10**7)],
        *[(largest_eta, (1, excess), "excess must be") for excess in (0, -1, 1, NAN)],
        (largest_eta, (1, 1e-15), "out of reach"),
        (largest_eta, (1, 0.2), r"no largest eta .* about 0\.145"),
        (largest_eta, (0, 0.2), "no largest eta"),
        (largest_eta, (1, 0.3, 16), "only for small steps"),
        (distance_to_law, (1, 0.1, NAN, [1]), "start must be"),
        *[(distance_to_law, (1, 0.1, 0, [n]), "whole number") for n in (-1, 0.5, NAN, INF)],
        (limit_angle, (1, NAN), "noise_sd must be"),
    ],
)
def test_odd_arguments_are_refused_by_name(function, arguments, message):
    with pytest.raises(InvalidInput, match=message):
        function(*arguments)


def test_the_example_in_the_docstring_runs():
    failed, attempted = doctest.testmod(theory)
    assert (failed, attempted) == (0, 2)


def test_the_example_in_the_manual_runs():
    failed, attempted = doctest.testfile(str(MANUAL), module_relative=False, encoding="utf-8")
    assert (failed, attempted) == (0, 5)
