"""The served prediction that is kept with a case, and a case as its reader sees it."""

import math
from collections.abc import Sequence
from itertools import compress
from operator import attrgetter

import msgspec
from msgspec import UNSET, UnsetType

from dogvane.cases.block import NO_LABEL, Block, Status
from dogvane.cases.casebook import default_of, is_same, standing
from dogvane.errors import UnreadableModel
from dogvane.formats.state import timestamp
from dogvane.history.derived import Derived
from dogvane.history.enrichment import Enrichment
from dogvane.history.reports import notes_on
from dogvane.model.model import Model
from dogvane.model.predictions import Scored
from dogvane.model.shapes import Contribution, Prediction
from dogvane.samples.labels import Label
from dogvane.settings import Settings


class ServedPrediction(Prediction, kw_only=True):
    """A prediction as it was served. That of a flagged case has its contributions."""

    threshold: float


class ReplacedLabel(msgspec.Struct):
    label: Label | None
    time: str
    status: Status


class Case(msgspec.Struct):
    """A prediction with an id, and all that was later said about it."""

    id: str
    time: str
    features: msgspec.Raw
    prediction: ServedPrediction | None
    status: Status
    label: Label | None
    label_time: str | None
    weight: float
    replaced: list[ReplacedLabel]
    history: dict[str, float] | UnsetType = UNSET


class _Explanation(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    features: list[str]
    shares: list[float]
    notes: dict[str, str] = {}


class _Answer(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """A prediction, less what follows from its score. Millions are kept for months."""

    label: int | str | None
    version: int
    threshold: float
    score: float
    probability: float | bool | None = True
    """True if it is the logistic function of the score."""
    probabilities: dict[str, float] | list[str] | bool | None = False
    """False if there were none. A list has the names of two classes."""
    rest: dict[str, object] | None = None
    """The prediction's other fields."""
    explanation: _Explanation | None = None
    """Worked out for the case alone, and not served."""


_OWN_FIELDS = ("label", "version", "score", "probability", "probabilities", "id", "stored")
_OTHER_FIELDS = [name for name in Prediction.__struct_fields__ if name not in _OWN_FIELDS]
_other_values, _NO_OTHER_VALUES = attrgetter(*_OTHER_FIELDS), (UNSET,) * len(_OTHER_FIELDS)
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_Answer).decode


def flagged(settings: Settings, made: Sequence[Prediction]) -> list[bool]:
    """Whether each prediction is of the positive class, or else of any but the default class."""
    classes, positive, default = settings.classes, settings.positive, default_of(settings)
    named = {one.label for one in made if one.label is not None}
    if default is not None and (positive is None or is_same(positive, default)):
        wanted = {label for label in named if not is_same(label, default)}
    elif positive is None and settings.many:
        wanted = set()
    else:
        wanted = {label for label in named if is_same(label, positive or (classes or ["1"])[-1])}
    return [one.label in wanted for one in made]


def flagged_by(model: Model, made: Sequence[Prediction]) -> list[bool]:
    """A model that knows nothing names the first class, which is no flag that could void a case."""
    is_arbitrary = not model.engine.clock["age"] and model.settings.threshold >= 0.5
    return [False] * len(made) if is_arbitrary else flagged(model.settings, made)


def packed_answers(
    scored: Scored, flags: Sequence[bool], source: Enrichment | Derived | None, settings: Settings
) -> list[bytes]:
    """The answers of flagged rows get an explanation, unless they were served with one."""
    made = scored.predictions
    answers = [_answer_of(one, settings.threshold) for one in made]
    if any(flags) and made[0].contributions is UNSET:
        rows = list(compress(range(len(made)), flags))
        for row, (names, shares) in zip(rows, scored.explanations(rows), strict=True):
            notes = notes_on(names, row, source, settings)
            answers[row].explanation = _Explanation(names, shares, notes)
    return list(map(_encode, answers))


def pack_answer(made: Prediction, threshold: float) -> bytes:
    return _encode(_answer_of(made, threshold))


def first_answer(packed: bytes) -> Prediction:
    """The prediction just as it was served."""
    return msgspec.convert(_fields(_unpacked(packed)), Prediction)


def served_score(packed: bytes) -> float:
    return _unpacked(packed).score


def served_probability(packed: bytes) -> float:
    """That of the positive class, where there is one. NaN if the rule gave none."""
    answer = _unpacked(packed)
    p = _logistic(answer.score) if answer.probability is True else answer.probability
    return math.nan if p is None else p


def case_at(block: Block, place: int, settings: Settings) -> Case:
    rows, columns = block.rows, block.columns[place]
    status, label = standing(block, place, settings)
    prediction = None
    if rows.answers and rows.answers[place]:
        answer = _unpacked(rows.answers[place])
        fields = _fields(answer) | {"threshold": answer.threshold}
        prediction = msgspec.convert(fields, ServedPrediction)
        if (found := answer.explanation) is not None:
            notes = [found.notes.get(name, UNSET) for name in found.features]
            prediction.contributions = list(map(Contribution, found.features, found.shares, notes))
            prediction.baseline = answer.score - sum(found.shares)
    replaced = block.replaced.get(int(columns["number"]), ())
    was_told = columns["verdict"] != NO_LABEL
    return Case(
        id=rows.ids[place],
        time=timestamp(float(columns["time"])),
        features=msgspec.Raw(rows.sent(place)),
        prediction=prediction,
        status=status,
        label=label,
        label_time=timestamp(float(columns["label_time"])) if was_told else None,
        weight=float(columns["weight"]),
        replaced=[ReplacedLabel(one.label, timestamp(one.time), one.status) for one in replaced],
        history=rows.derived.shown(place) if rows.derived else UNSET,
    )


def _answer_of(made: Prediction, threshold: float) -> _Answer:
    answer, p = _Answer(made.label, made.version, threshold, made.score), made.probability
    if p != _logistic(made.score):
        answer.probability = p
    if (shares := made.probabilities) is not UNSET:
        of_two = shares and p is not None and list(shares.values()) == [1 - p, p]
        answer.probabilities = list(shares) if shares and of_two else shares
    if (values := _other_values(made)) != _NO_OTHER_VALUES:
        others = zip(_OTHER_FIELDS, values, strict=True)
        answer.rest = {name: one for name, one in others if one is not UNSET}
    return answer


def _unpacked(packed: bytes) -> _Answer:
    try:
        return _decode(packed)
    except msgspec.DecodeError as error:
        raise UnreadableModel(f"a stored prediction is corrupt: {error}") from None


def _fields(answer: _Answer) -> dict[str, object]:
    p = _logistic(answer.score) if answer.probability is True else answer.probability
    fields = {"label": answer.label, "score": answer.score, "probability": p}
    shares: object = answer.probabilities
    if isinstance(shares, list) and p is not None:
        shares = dict(zip(shares, (1 - p, p), strict=True))
    named = {} if shares is False else {"probabilities": shares}
    return {**fields, "version": answer.version, **named, **(answer.rest or {})}


def _logistic(score: float) -> float:
    return 1 / (1 + math.exp(-score if score > -700.0 else 700.0))
