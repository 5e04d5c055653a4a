"""Samples as users give them, and the batch of columns in which they travel.

Start with `batch`, which defines the batch, and `sample`, which builds one.
"""
