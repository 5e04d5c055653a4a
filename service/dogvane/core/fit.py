"""The released import path of `dogvane.theory.batch_fit`."""

from dogvane.theory.batch_fit import Fit, Mode, Path, fit

__all__ = ["Fit", "Mode", "Path", "fit"]
