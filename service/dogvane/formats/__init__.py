"""Bytes to samples and models, and back."""
