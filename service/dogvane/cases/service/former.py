"""Makes cases of the predictions and labels that were kept in key formats 1 and 2."""

from contextlib import suppress

import msgspec
import numpy as np

from dogvane.cases import refit
from dogvane.cases.answers import flagged, pack_answer
from dogvane.cases.block import UNRECORDED, Block, new_columns
from dogvane.cases.casebook import plain_label
from dogvane.cases.rows import NO_FEATURES, CaseRows
from dogvane.errors import InvalidInput
from dogvane.formats.saved import entries
from dogvane.formats.saved.former_predictions import Unpacker
from dogvane.model.shapes import Prediction
from dogvane.samples.labels import Label
from dogvane.settings import Settings
from dogvane.store.former_predictions import FormerPage

_LATEST_VERSION = 2**62


class _Rollbacks(msgspec.Struct, array_like=True):
    last: int = 0
    undone: list[tuple[int, int]] = []
    """Spans of stream offsets. The labels after the first and up to the second were undone."""


def former_block(page: FormerPage, settings: Settings) -> Block:
    """The block's stamps are Unix times. What was already learned is in the base."""
    unpacker, formers = Unpacker(page.shapes), page.predictions
    undone = entries.decode(page.rollbacks, _Rollbacks).undone
    ids, features, tokens = [one.id.decode() for one in formers], [], []
    answers: list[Prediction | None] = []
    for one in formers:
        kept = unpacker.kept(one.value)
        features.append(msgspec.json.encode(kept and kept.features))
        tokens.append(kept.served if kept and one.learned_offset < 0 else b"")
        in_format_1 = one.value.startswith(b"{")
        answers.append(unpacker.answer(one.answer if one.answer or in_format_1 else one.value))
    packed = [b"" if one is None else pack_answer(one, settings.threshold) for one in answers]
    rows = CaseRows(features, ids, packed)
    block = Block(rows, new_columns(len(formers)), tokens)
    columns = block.columns
    columns["number"], columns["served"] = np.arange(len(formers)), refit.summary_of(tokens)
    columns["size"] = rows.sizes() + np.array(list(map(len, tokens)), np.uint32)
    columns["time"] = np.array([one.at_us for one in formers]) / 1e6
    columns["stamp"] = columns["time"].clip(max=page.last_seen_us / 1e6)
    for case, one, answer, text in zip(columns, formers, answers, features, strict=True):
        has_features = text != NO_FEATURES
        case["predicted"] = has_features and (answer is not None or one.learned_offset < 0)
        case["flagged"] = answer is not None and flagged(settings, [answer])[0]
        if one.learned_offset >= 0:
            # The label itself was not kept, so only a rollback or `amend` lets another one in.
            case["verdict"], case["label_time"], case["in_base"] = UNRECORDED, case["time"], True
            case["overdue"], case["learned_at"] = True, _LATEST_VERSION if has_features else 0
            spans = (after < one.learned_offset <= until for after, until in undone)
            case["undone_at"] = has_features and any(spans)
        elif one.held_label:
            label, case["weight"] = entries.decode(one.held_label, tuple[Label, float])
            with suppress(InvalidInput):  # An import may have changed the classes since.
                case["verdict"] = block.code_of(plain_label(settings, label))
                case["label_time"] = max(case["time"], page.last_seen_us / 1e6)
    return block
