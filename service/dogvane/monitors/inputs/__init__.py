"""Watching the rows that are predicted, with no labels.

This is no part of the fold. Each replica keeps sums over the rows that it sees (`tally`), which
add up, and hands them to one shared record of what is usual (`watch`), which judges them.
"""
