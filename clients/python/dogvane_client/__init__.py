"""The client of the dogvane service."""
