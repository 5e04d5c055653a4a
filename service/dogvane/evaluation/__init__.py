"""Judging a model on a file, by the service's own engine and with no server."""
