"""What a model warns of. Each warning is a code, for programs, and a plain sentence."""

import math
from collections.abc import Iterator

from dogvane.errors import quoted
from dogvane.model.engine import Engine
from dogvane.monitors import class_weights, sizes
from dogvane.monitors.ranking import Ranking
from dogvane.monitors.window import WindowCounts
from dogvane.settings import entity_parts

_FEWEST_ROWS = 20
_FEWEST_EXPECTED = 10
_FEWEST_CASES = 20
_CHANCE_MARGIN = 0.05
_CLEAR_DEVIATIONS = 3
_BASELINES = ("Always guessing the majority class", "Repeating the previous label")


def warnings_of(
    engine: Engine, counts: WindowCounts, ranked: Ranking | None
) -> list[tuple[str, str]]:
    watch, filled = engine.monitors.watch, int(engine.monitors.recent["filled"])
    if filled < min(_FEWEST_ROWS, max(engine.schema.settings.window, 2)):
        return []
    heavier = class_weights.heavier_classes(watch.recalls)
    steered = bool(heavier) or engine.task.cut != 0
    kinds = {
        "one_class": _one_class(engine, counts, filled),
        "worse_than_baseline": _baselines(counts, filled, ranked, steered),
        "recall_collapsed": _collapses(engine, heavier),
        "unequal_scales": _scales(engine),
        "feature_never_sent": _never_sent(engine),
    }
    return [(code, sentence) for code, sentences in kinds.items() for sentence in sentences]


def _one_class(engine: Engine, counts: WindowCounts, filled: int) -> Iterator[str]:
    code = int(counts.cases.argmax())
    if counts.cases[code] == filled:
        ever = engine.monitors.watch.class_counts
        others = 1 - ever[code] / max(ever.sum(), 1)
        # A class that is rare enough is often absent from a window.
        if not 0 < others < min(_FEWEST_EXPECTED / filled, 0.05):
            yield (
                f"The last {filled:,} samples all have one class, {_name(engine, code)}, so the"
                " error says little and the model may forget the others; send all classes, in"
                " their natural order."
            )


def _baselines(
    counts: WindowCounts, filled: int, ranked: Ranking | None, steered: bool
) -> Iterator[str]:
    """A few mistakes more than a baseline's are chance, or the price of finding a rare class.

    And a model that is `steered` by a threshold or by weights is meant to make more. So either
    the gap is clear and unasked for, or the model cannot tell the classes apart at all.
    """
    wrong, *theirs = counts.mistakes
    for baseline, other in zip(_BASELINES, theirs, strict=True):
        clear = wrong - other > _CLEAR_DEVIATIONS * math.sqrt(wrong + other)
        if other < wrong and ((clear and not steered) or _is_guessing(counts, ranked)):
            yield (
                f"{baseline} beats the model: that baseline was wrong on {other / filled:.1%} of"
                f" the last {filled:,} samples, and the model on {wrong / filled:.1%}."
            )


def _is_guessing(counts: WindowCounts, ranked: Ranking | None) -> bool:
    if ranked is not None:
        return ranked.cases >= _FEWEST_CASES and ranked.auc < 0.5 + _CHANCE_MARGIN
    cases, hits = counts.cases[counts.cases > 0], counts.hits[counts.cases > 0]
    return len(cases) > 2 and bool((hits / cases).mean() < 1 / len(cases) + _CHANCE_MARGIN)


def _collapses(engine: Engine, heavier: list[int]) -> Iterator[str]:
    for code in heavier:
        if found := class_weights.collapse(engine.monitors.watch.recalls, code):
            yield (
                f"The recall of class {_name(engine, code)}, which is given extra weight, has"
                f" collapsed: the model finds {found[0]:.0%} of its latest cases, and"
                f" {found[1]:.0%} over the long run."
            )


def _scales(engine: Engine) -> Iterator[str]:
    known, names = engine.monitors.watch.sizes, engine.vocabulary.names
    if found := sizes.unequal(known[: len(names)]):
        large, small = (f"{quoted(names[at])} is about {known[at, sizes.SIZE]:.3g}" for at in found)
        yield (
            f"The features have very different scales: {large} and {small}. The rules 'standard'"
            " and 'normalized' take numbers as they come, and then learn badly: scale the"
            " features, or use the rule 'auto'."
        )


def _never_sent(engine: Engine) -> Iterator[str]:
    schema, settings = engine.schema, engine.schema.settings
    named = {part: "entities" for one in settings.entities or () for part in entity_parts(one)}
    for name, setting in (named | ({settings.time: "time"} if settings.time else {})).items():
        if name not in schema.index and not schema.ignores(name) and schema.room:
            yield (
                f"The setting '{setting}' names {quoted(name)}, but no row has had that feature;"
                " check its spelling."
            )


def _name(engine: Engine, code: int) -> str:
    return quoted(engine.classes[code] if code < len(engine.classes) else code)
