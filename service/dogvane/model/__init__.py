"""The fold that joins features, a rule and the monitors. It has no clock and no I/O."""
