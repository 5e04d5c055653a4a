"""A streaming online-learning service."""
