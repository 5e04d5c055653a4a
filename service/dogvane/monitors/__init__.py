"""Measures of a model that never change what it learns: its error, its angles and its alarms.

Start with `state`, then see `learn` in `model/kernels.py`, which calls each monitor in turn.
"""
