"""Alarms for a broken or changed feed, from the rows that are predicted. They need no labels.

Each replica keeps sums over the rows that it sees (`tally`), and adds them to one shared record
(`watch`), which compares them with what is usual. None of this is part of the saved model.
"""
