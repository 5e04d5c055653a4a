"""With any number of features: the law in the limit of small steps.

On each mistake the weights move by η·a towards the best direction and by η at random, so over the
mistakes they diffuse on the sphere, to a von Mises–Fisher law of concentration κ = 2a/η. Between
mistakes they wait 1/Φ(−a·cos φ) samples. With d features, the angle therefore has the density

    sin^(d−2) φ · exp(κ·cos φ) / Φ(−a·cos φ).

As κ/d grows, this gives E[φ²] = (d − 1)η/(2a), an error (d − 1)·η·n(a)/4 over Bayes, and a
spectral gap of η·a·Φ(−a). Unlike those three, it also holds where the law is wide.
"""

import math

import numpy as np

from dogvane.theory.step import Floats, error_at

POINTS = 2000


class Diffusion:
    def __init__(self, separation: float, eta: float, features: int) -> None:
        self.separation = separation
        self.eta = eta
        self.features = features
        kappa, sideways = 2 * separation / eta, features - 2
        # The mode solves κ·sin²φ = (d − 2)·cos φ.
        tangent = math.sqrt(sideways * (sideways + math.hypot(sideways, 2 * kappa)) / 2)
        mode, reach = math.atan2(tangent, kappa), 20 / math.sqrt(kappa + features)
        edges = np.linspace(max(0, mode - reach), min(math.pi, mode + reach), POINTS + 1)
        self.angles: Floats = (edges[1:] + edges[:-1]) / 2
        self.widths: Floats = np.diff(edges)
        self.rates = error_at(separation, self.angles)
        logs = sideways * np.log(np.sin(self.angles)) - 2 * kappa * np.sin(self.angles / 2) ** 2
        masses = np.exp(logs - logs.max()) / self.rates
        self.law: Floats = masses / masses.sum()

    def spectral_gap(self) -> float:
        """The decay of the slowest mode, which is the side to which the weights lean.

        By Rayleigh–Ritz, over modes whose size is sin φ times a quadratic in cos φ.
        """
        sin, cos = np.sin(self.angles), np.cos(self.angles)
        drop = 2 * np.sin(self.angles / 2) ** 2
        drop -= self.law @ drop
        scale = math.sqrt(self.law @ drop**2)
        t = drop / scale
        shapes = np.stack([t**0, t, t**2])
        slopes = cos * shapes + sin**2 / scale * np.stack([0 * t, t**0, 2 * t])
        noise = self.law * self.rates * self.eta**2 / 2
        energy = (slopes * noise) @ slopes.T + (self.features - 2) * (shapes * noise) @ shapes.T
        mass = (shapes * self.law * sin**2) @ shapes.T
        return float(np.linalg.eigvals(np.linalg.solve(mass, energy)).real.min())
