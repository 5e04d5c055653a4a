"""The law is computed without the engine, so each checks the other."""

import math

import numpy as np
import pytest

from dogvane.plots.simulation import simulate
from dogvane.theory import stationary_law
from tests.support.api import block_of, gaussians

pytestmark = pytest.mark.slow


def fits(angles, eta):
    """Kolmogorov–Smirnov tests at 1%: of the angle, and of its size, which is keener on η."""
    law, ranks = stationary_law(1, eta), (np.arange(len(angles)) + 0.5) / len(angles)
    chances = np.sort([law.cdf(angles), 2 * law.cdf(np.abs(angles)) - 1])
    return np.abs(chances - ranks).max() + ranks[0] < 1.63 / math.sqrt(len(angles))


def test_angles_from_the_running_service_fit_the_law_of_their_rate_and_no_other(model):
    model.create(rule="normalized", eta=0.1, bias=False)
    # 300 samples are over five relaxation times, so the readings are all but independent.
    angles = [model.learn(block_of(*gaussians(300, seed=seed)))["angle"] for seed in range(400)]
    assert [fits(angles, eta) for eta in (0.05, 0.1, 0.2)] == [False, True, False]


def test_the_engine_makes_the_error_that_the_law_predicts():
    law, run = stationary_law(1, 0.5), simulate(1, 0.5, readings=4000, stride=250)
    assert run.error == pytest.approx(law.error, abs=0.0015)
    assert [fits(run.angles, eta) for eta in (0.4, 0.5, 0.6)] == [False, True, False]


def test_the_engine_follows_the_small_rate_law_with_many_features():
    law = stationary_law(1, 0.01, features=16)
    run = simulate(1, 0.01, readings=1000, stride=500, features=16)
    assert np.sqrt(np.mean(run.angles**2)) == pytest.approx(law.angle_sd, rel=0.03)
    assert run.error == pytest.approx(law.error, abs=0.002)
