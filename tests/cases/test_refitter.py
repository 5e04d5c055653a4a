"""Large refits run in a helper process."""

import random

import msgspec
import psutil
import pytest

from dogvane.cases.casebook import Verdict
from dogvane.cases.learner import CaseLearner
from dogvane.cases.rows import CaseRows
from dogvane.cases.saved import CasePacker
from dogvane.cases.service import refitter
from dogvane.formats.saved.models import pack_model
from tests.support.api import Remote, gaussians, samples_of
from tests.support.labelling import hold, payment, refit
from tests.support.models import batch, make
from tests.support.waiting import eventually


@pytest.fixture
def job():
    """It has saved and unsaved blocks, of cases and of plain samples."""
    luck, learner = random.Random(0), CaseLearner(make(default_label=0))
    for day in range(4):
        learner.book.pass_time(day * 86_400.0)
        rows = CaseRows([msgspec.json.encode(payment(luck)) for _ in range(600)], [], [])
        learner.open_now(
            learner.new_block(rows, learner.model.serve(rows.batch())[1]), 600 * day + 1
        )
        learner.label((number, Verdict(1)) for number in range(1 + day, 600 * day, 17))
        learner.learn_samples(batch(*[(payment(luck), n % 2) for n in range(300)]))
        if day == 2:
            CasePacker().pack(learner)
    return learner.begin_refit()


def helpers_of(process):
    return [child for child in process.children() if refitter.__name__ in child.cmdline()]


@pytest.mark.slow
def test_a_helper_gives_the_same_bits_and_is_replaced_when_it_has_ended(job, monkeypatch):
    monkeypatch.setattr(refitter, "MOST_CASES_IN_THREAD", 0)
    expected, runner = pack_model(job.run()), refitter.Refitter()
    for _ in range(2):
        assert runner.run(job) == runner.run(job) == expected
        (helper,) = helpers_of(psutil.Process())
        helper.kill()


def test_only_a_large_refit_starts_a_helper_and_it_does_not_outlive_its_server(start_server):
    server = start_server()
    model, process = Remote(server, "m").create(refit="never"), psutil.Process(server.process.pid)
    hold(model, [[0, 0]])
    refit(model)
    assert not helpers_of(process)
    model.learn(samples_of(*gaussians(refitter.MOST_CASES_IN_THREAD)))
    assert refit(model)["rejected"] == 0
    assert model.predict([2, 0])["probability"] > 0.9
    (helper,) = helpers_of(process)
    server.kill()
    eventually(lambda: not helper.is_running() or helper.status() == psutil.STATUS_ZOMBIE)
