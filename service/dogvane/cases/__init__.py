"""Cases: predictions that have an id, and all that is later said about them.

Start at `learner`, which joins a model to its `casebook`. `clock` says when a deadline has passed,
and `refit` makes the model anew from the cases. None of this has I/O, so the service and `evaluate`
share it. `service` connects it to Redis.
"""
