"""Samples as users give them, and the batch in which they travel."""
