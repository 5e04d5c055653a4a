"""Predicts from a scorer document, in plain Python. docs/reference/scorer.md has the rules."""
