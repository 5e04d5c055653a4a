"""Whatever is done to a model with cases, in whatever order, it can be refitted and saved."""

import random
from contextlib import suppress

import msgspec
import numpy as np
import pytest

from dogvane.cases.casebook import Departures, Verdict
from dogvane.cases.learner import CaseLearner
from dogvane.cases.rows import CaseRows
from dogvane.cases.saved import CasePacker, header_in, unpack_cases
from dogvane.errors import Conflict, InvalidInput
from dogvane.formats.saved.models import export_model, import_model, pack_model, unpack_model
from dogvane.samples.limits import Limits
from dogvane.settings import Patch
from tests.support.models import batch, make

FEATURES = ["amount", "shop", "note", "late"]
STEPS = ["predict", "label", "sample", "patch", "refit", "leave", "snapshot", "restore", "restart"]


class Life:
    def __init__(self, seed):
        self.luck = luck = random.Random(seed)
        self.labels, named = luck.choice([([0, 1], {}), (["a", "b", "c"], {"classes": "open"})])
        default = luck.choice([{}, {"default_label": self.labels[0]}])
        rule = luck.choice(["auto", "auto", "forest"])
        self.learner = CaseLearner(make(rule=rule, label_ttl_seconds=10, **named, **default))
        self.opened, self.saved, self.job = 0, None, None

    def event(self):
        values = [self.luck.random(), self.luck.choice("xyz"), "a few words of text", 1.5]
        return dict(self.luck.sample(list(zip(FEATURES, values, strict=True)), 2))

    def numbers(self):
        return self.luck.sample(range(1, self.opened + 1), min(self.opened, 4))

    def predict(self):
        learner = self.learner
        rows = CaseRows([msgspec.json.encode(self.event()) for _ in range(3)], list("abc"), [])
        tokens = learner.model.serve(rows.batch(), lenient=True)[1]
        learner.open_now(learner.new_block(rows, tokens), self.opened + 1)
        self.opened += len(rows)

    def label(self):
        given = [self.luck.choice([*self.labels, None]) for _ in range(4)]
        self.learner.label(zip(self.numbers(), map(Verdict, given), strict=False))

    def sample(self):
        self.learner.learn_samples(batch((self.event(), self.luck.choice(self.labels))))

    def patch(self):
        luck = self.luck
        change = luck.choice(
            [
                {"ignore": luck.sample(FEATURES, luck.randrange(3))},
                {"types": {luck.choice(FEATURES): luck.choice(["number", "category"])}},
                {"label_ttl_seconds": luck.choice([1, 10, 100])},
                {"default_label": luck.choice([None, *self.labels])},
                {"remove_classes": ["c"]},
            ]
        )
        with suppress(InvalidInput):
            self.learner.patch(Patch(**change))

    def refit(self):
        """Ends the one that has begun, so that other steps fall in between."""
        if self.job is not None:
            self.learner.end_refit(self.job.serial, self.job.run())
        self.job = self.learner.begin_refit()

    def leave(self):
        book = self.learner.book
        leaving = book.departures(self.luck.choice([0, book.counts().closed_bytes]))
        self.learner.remove(Departures(np.sort(leaving.cases), leaving.samples))

    def snapshot(self):
        self.saved = pack_model(self.learner.model)

    def restore(self):
        with suppress(Conflict):
            if self.saved is not None:
                self.learner.model.rollback(snapshot := unpack_model(self.saved))
                self.learner.make_base(snapshot.version)

    def restart(self):
        model = import_model(export_model(self.learner.model), Limits())
        if saved := CasePacker().pack(self.learner):
            self.learner = unpack_cases(model, header_in(saved.pieces[saved.header]), saved.pieces)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [*range(10), 16, 106])
def test_any_sequence_leaves_a_model_that_can_be_refitted_and_saved(seed):
    life = Life(seed)
    for now, step in enumerate(["predict", *life.luck.choices(STEPS, k=60), "refit", "refit"]):
        life.learner.book.pass_time(float(now))
        getattr(life, step)()
        life.learner.run_deadlines()
    life.restart()
    assert life.learner.refits.ended_at == now
