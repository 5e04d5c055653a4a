"""Backtests: a file is played through the service's own model and cases, with no server.

Start in `trial`. It reads a `History`, has `replay` predict each row, and `ranking` judge them.
"""
