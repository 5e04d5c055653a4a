"""Turns the values in a batch into the numbered inputs, called slots, that a rule learns from.

Start with `schema`, which knows each feature's name and type. Then read `vocabulary`, which gives
a slot to each feature and to each term: a category's value, a word, or a time's hour or weekday.
"""
