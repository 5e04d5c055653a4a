"""Cases in the service. Whatever happens to a case is an entry in its model's stream.

Any replica adds those entries, through `writer`. The owner applies them, in `fold`, and adds some
of its own, in `upkeep`. Any replica reads cases from the last checkpoint, through `reader`.
"""
