"""The stationary law of the normalized perceptron, computed without simulating.

The setting is that of R. S. Venema, "Geometric ergodicity of the normalized perceptron algorithm
for the classification of non-separable Gaussian input vectors" (2015): no bias, and two equally
likely classes N(±a·e₁, I). `separation` is a, and every angle is measured from e₁, in radians.
An argument out of range raises `InvalidInput`. Start reading in `law`. The module `batch_fit`
stands apart: it runs the standard perceptron on a finite set, for the command `dogvane fit`.

>>> law = stationary_law(separation=1, eta=0.1)
>>> round(law.angle_sd, 3), round(law.error, 4)
(0.229, 0.1652)
"""

from dogvane.theory.law import Law, distance_to_law, largest_eta, stationary_law
from dogvane.theory.step import jump_density, limit_angle

__all__ = ["Law", "distance_to_law", "jump_density", "largest_eta", "limit_angle", "stationary_law"]
