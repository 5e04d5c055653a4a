"""The paper's two Gaussians, learned by the same engine as the service runs."""

import math
from dataclasses import dataclass

import numpy as np

from dogvane.model.model import Model
from dogvane.model.settings_checks import parse_settings
from dogvane.rules.registry import RULES
from dogvane.samples.batch import Batch, Dense, Labels
from dogvane.samples.limits import Limits
from dogvane.theory.step import Floats

BLOCK_VALUES = 1 << 19


@dataclass(frozen=True)
class Run:
    angles: Floats
    """The angle from the first axis after each stride: signed with two features, else 0 to π."""
    error: float


def simulate(
    separation: float,
    eta: float,
    *,
    readings: int,
    stride: int = 1,
    rule: str = "normalized",
    features: int = 2,
    start: float = 0.0,
    noise_sd: float = 1.0,
    seed: int = 0,
) -> Run:
    """Learn readings × stride samples from the angle `start`. `noise_sd` scales all but x0.

    A rule that tunes itself runs at its defaults, and so without `eta` or `start`.
    """
    limits = Limits(max_features=max(features, Limits().max_features))
    weights = [math.cos(start), math.sin(start)] + [0.0] * (features - 2)
    given = {"eta": eta, "bias": False, "initial_weights": weights}
    if "eta" not in RULES[rule].takes:
        given = {}
    model = Model(parse_settings({**given, "rule": rule, "drift_sensitivity": 0}, limits), limits)
    random = np.random.default_rng(seed)
    block = max(1, BLOCK_VALUES // features)
    angles = np.empty(readings)
    for reading in range(readings):
        for done in range(0, stride, block):
            labels = random.integers(0, 2, min(block, stride - done), np.uint8)
            values = random.standard_normal((len(labels), features))
            values[:, 0] += separation * (2.0 * labels - 1)
            values[:, 1:] *= noise_sd
            model.learn(Batch(Dense(values), Labels(labels)))
        by_name = model.weights().weights
        along = by_name.pop("x0")
        across = by_name["x1"] if features == 2 else math.hypot(*by_name.values())
        angles[reading] = math.atan2(across, along)
    return Run(angles, model.report().mistakes / (readings * stride))
