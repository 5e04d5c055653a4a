"""The learning rules: `auto`, `forest`, and the two in `perceptron`.

Start with `protocol`, which says what a rule must provide, then `perceptron/update.py`, the
simplest rule. `registry` finds a rule by its name.
"""
