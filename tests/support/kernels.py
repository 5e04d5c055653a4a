"""Fill the compile cache on every core, so that the tests' many processes only load from it."""

from concurrent.futures import ProcessPoolExecutor

from dogvane import app
from dogvane.model import model
from dogvane.rules.registry import RULES
from dogvane.wire import scanning

if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        jobs = [pool.submit(model.warm_up, rule) for rule in RULES]
        for job in (*jobs, pool.submit(scanning.warm_up)):
            job.result()
    app.warm_up()
