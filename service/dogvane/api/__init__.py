"""The HTTP interface. Only this package knows about statuses and headers.

Start with `server`, which takes every request to its handler in `routes`. `routes.samples` shows
the way of samples and predictions. `static` holds the live page.
"""
