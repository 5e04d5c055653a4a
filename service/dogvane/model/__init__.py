"""A model: features, a rule and the monitors together, with no clock and no I/O.

Start with `model`. `engine` holds its parts, and `kernels` has the compiled loops.
"""
