"""Predicts from a model's scorer document, in plain Python. docs/scorer.md has the rules."""
