"""The same entries give the same bits, wherever the pages and the checkpoints fall."""

import random

import msgspec
import pytest

from dogvane.cases import casebook
from dogvane.cases.casebook import Verdict
from dogvane.cases.learner import CaseLearner
from dogvane.cases.rows import CaseRows, PackedRows
from dogvane.cases.saved import CasePacker, header_in, unpack_cases
from dogvane.cases.service.entries import Opened, Removed, encode
from dogvane.formats.saved.batches import pack_batch
from dogvane.formats.saved.models import pack_model, unpack_model
from dogvane.journal.stream_entry import Entry
from dogvane.model.model import Model
from dogvane.model.settings_checks import parse_settings
from dogvane.owner.fold import Fold
from dogvane.samples.limits import Limits
from dogvane.samples.sample import Sample, batch_of


def new_fold(settings):
    return Fold(CaseLearner(Model(parse_settings(settings, Limits()))), 0, "g")


def reloaded(fold):
    model, saved = unpack_model(pack_model(fold.model)), CasePacker().pack(fold.learner)
    if saved is None:
        return Fold(CaseLearner(model), 0, "g")
    return Fold(unpack_cases(model, header_in(saved.pieces[saved.header]), saved.pieces), 0, "g")


def made_stream(settings, luck):
    """Entries of every kind, and the fold that applied them one at a time."""
    fold, stream, now, opened, job = new_fold(settings), [], 1.7e9, 0, None

    def add(kind, payload, note=""):
        fields = {"kind": kind, "offset": "0", "at_us": str(int(now * 1e6)), "note": note}
        encoded = {key.encode(): value.encode() for key, value in fields.items()}
        stream.append(Entry(f"1-{len(stream)}", encoded, True, payload))
        fold.apply(stream[-1:])

    def event():
        return {"x": round(luck.gauss(0, 1), 3), "shop": f"s{luck.randrange(opened // 20 + 2)}"}

    for _ in range(600):
        now += luck.choice([0, 0.3, 0.5, 1]) if luck.random() < 0.99 else 500
        what = luck.choices(range(7), [30, 30, 15, 3, 4, 3, 1])[0] if opened else 0
        if what == 0:
            rows = [event() for _ in range(luck.randint(1, 12))]
            tokens = fold.model.serve(batch_of([Sample(row) for row in rows], False))[1]
            ids = [str(opened + n) for n in range(len(rows))]
            packed = PackedRows(list(map(msgspec.json.encode, rows)), ids, [])
            add("open", encode(Opened(packed, tokens, [False] * len(rows))), str(opened + 1))
            opened += len(rows)
        elif what == 1:
            numbers = [luck.randint(max(1, opened - 80), opened) for _ in range(luck.randint(1, 5))]
            verdicts = [
                luck.choice(
                    [
                        Verdict(0),
                        Verdict(1),
                        Verdict(1, 2.0),
                        Verdict(None),
                        Verdict(None, void=True),
                    ]
                )
                for _ in numbers
            ]
            add("verdicts", encode(verdicts), " ".join(map(str, numbers)))
        elif what == 2:
            add("tick", encode(None))
        elif what == 3:
            add("batch", pack_batch(batch_of([Sample(event(), luck.randrange(2))])))
        elif what == 4 and job is None:
            add("refit", b"")
            job, position = fold.cases.job, stream[-1].position
        elif what == 4:
            add("refitted", pack_model(job.run()), f"{job.serial} {position}")
            job = None
        elif what == 5:
            cases, samples = fold.learner.book.departures()
            add("remove", encode(Removed(cases.tolist(), samples.tolist(), False)))
        else:
            add("patch", msgspec.json.encode({"label_ttl_seconds": luck.choice([5, 20, 40])}))
    return stream, fold


@pytest.mark.parametrize("order", ["arrival", "prediction"])
@pytest.mark.slow
def test_a_replay_gives_the_same_bits(order):
    settings = {"default_label": 0, "label_ttl_seconds": 20, "keep_cases_seconds": 60}
    settings["label_order"], luck = order, random.Random(order)
    stream, first = made_stream(settings, luck)
    assert first.learner.refits.ended_at
    assert first.learner.book.ledger.departed.kept
    assert not first.rejections
    fold, start = new_fold(settings), 0
    while start < len(stream):
        stop = start + luck.randint(1, 40)
        fold.apply(stream[start:stop])
        fold, start = reloaded(fold) if luck.random() < 0.3 else fold, stop
    for one in (first, fold):
        one.model.alarms = [msgspec.structs.replace(alarm, time=None) for alarm in one.model.alarms]
    assert pack_model(fold.model) == pack_model(first.model)
    assert fold.learner.base == first.learner.base
    assert fold.learner.book.counts()[:-1] == first.learner.book.counts()[:-1]


@pytest.mark.parametrize("order", ["arrival", "prediction"])
@pytest.mark.slow
def test_first_labels_are_recorded_together_as_they_are_one_by_one(order, monkeypatch):
    settings = {"default_label": 0, "label_ttl_seconds": 20, "label_order": order}
    record, calls = casebook.Casebook._record_first_labels, []
    monkeypatch.setattr(
        casebook.Casebook, "_record_first_labels", lambda *given: calls.append(1) or record(*given)
    )
    monkeypatch.setattr(casebook, "_MANY_LABELS", 1000)
    stream, alone = made_stream(settings, random.Random(order))
    assert not calls
    monkeypatch.setattr(casebook, "_MANY_LABELS", 1)
    together = new_fold(settings)
    for entry in stream:
        together.apply([entry])
    assert len(calls) > 10
    assert CasePacker().pack(together.learner) == CasePacker().pack(alone.learner)
    assert pack_model(together.model) == pack_model(alone.model)


def test_a_second_history_does_not_age_the_first_by_time_that_it_has_lived():
    learner = new_fold({"label_ttl_seconds": 1000}).learner
    book, rows = learner.book, CaseRows([b"{}"], ["a"], [])
    book.replay_until(0.0)
    (block := learner.new_block(rows)).replayed = True
    learner.open_now(block, 1)
    book.pass_time(600.0)
    for time, age in [(200.0, 600), (590.0, 600), (900.0, 900)]:
        book.replay_until(time)
        assert book.clock.reading - block.columns["stamp"][0] == pytest.approx(age)
