"""Compiling, caching and vector lanes.

A kernel does not allocate, hold the GIL or check a bound. Its arithmetic has one order, fixed by
the slots of a row's features and never by the form in which the row came or by the rows around it.
That is what makes every replay equal, bit for bit.
"""
