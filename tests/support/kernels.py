"""Fill the compile cache on every core, so that the tests' many processes only load from it."""

from concurrent.futures import ProcessPoolExecutor

from dogvane import app
from dogvane.formats.bodies import json_scanner
from dogvane.model import model
from dogvane.rules.registry import RULES

if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        jobs = [pool.submit(model.warm_up, rule) for rule in RULES]
        for job in (*jobs, pool.submit(json_scanner.warm_up)):
            job.result()
    app.warm_up()
