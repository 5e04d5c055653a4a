"""The learner itself: arrays in, arrays out, with no clock and no I/O."""
