"""`python -m dogvane.precompile` compiles every kernel into the cache, on every core.

The container image and the tests run it once, so that their servers only have to load the kernels.
"""

from concurrent.futures import ProcessPoolExecutor

from dogvane.cases import refit
from dogvane.features import vocabulary
from dogvane.formats.bodies import json_scanner
from dogvane.history import memory
from dogvane.model import model
from dogvane.monitors.inputs import tally
from dogvane.rules.registry import RULES

if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        jobs = [pool.submit(model.warm_up, rule) for rule in RULES]
        jobs += [
            pool.submit(module.warm_up) for module in (json_scanner, vocabulary, tally, memory)
        ]
        for job in jobs:
            job.result()
    # Processes that compile the same kernel at once can overwrite each other's cache entries.
    for module in (model, json_scanner, vocabulary, tally, memory, refit):
        module.warm_up()
