"""The released import path of `fit`, which lives in `dogvane.theory.batch_fit`."""
