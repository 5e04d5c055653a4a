"""Keeps a model's schema, vocabulary, rule and monitors in step, and within its limit of bytes.

At most half of the bytes go to the names and to the tables with a place for every head and slot. A
model that cannot afford `max_features` of them gets fewer. The rule may grow into the rest.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import cast

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType

from dogvane.errors import quoted
from dogvane.features.lookup import FIRST_COUNTER
from dogvane.features.pruning import pruned
from dogvane.features.schema import Growth, Schema
from dogvane.features.vocabulary import Vocabulary
from dogvane.jit.arrays import Floats, Slots
from dogvane.jit.lanes import WIDTH
from dogvane.jit.untrusted import Named
from dogvane.model.kernels import kernels_of
from dogvane.monitors.monitors import Monitors
from dogvane.monitors.state import AUTOMATIC, GIVEN, PINNED, MonitorOptions
from dogvane.rules.block import CLOCK, Task
from dogvane.rules.formula import Formula
from dogvane.rules.protocol import Budget, Refittable, Rule
from dogvane.rules.registry import RULES
from dogvane.samples.labels import class_key
from dogvane.samples.limits import MOST_CLASSES, Limits
from dogvane.settings import Reference, Settings


class Engine:
    def __init__(self, settings: Settings, limits: Limits) -> None:
        limits = fitted(settings, limits)
        self.schema = Schema(settings, limits)
        self.schema.check_reference(settings.reference)
        self.many = settings.many
        self.flipped = not self.many and self._positive() == 0
        """Whether the one head stands for the first of two classes."""
        self.pinned = False
        """Whether a patch made the weights of that moment the reference."""
        self._start_rule()
        self.kernels = kernels_of(self.rule.steps)
        self.started = len(self.rule.start)
        """How many slots have a weight from the start."""
        self.vocabulary = Vocabulary(limits, self.started)
        self.vocabulary.admit(self.schema)
        self._set_room(self.heads, self.vocabulary.table.spare)
        self.monitors = Monitors(self.rule, settings, *self.room)
        self.clock["heads"] = self.heads
        self.settle()
        self.tune()

    @property
    def classes(self) -> list[str]:
        """Their names, by the kernels' codes."""
        return self.schema.classes[::-1] if self.flipped else self.schema.classes

    @property
    def heads(self) -> int:
        return len(self.schema.classes) if self.many else 1

    @property
    def refittable(self) -> Refittable | None:
        """The rule, unless it is one of the papers', whose refit is just their online steps."""
        return cast(Refittable, self.rule) if self.rule.calibrated else None

    def grow(self, growth: Growth) -> None:
        """Extend the schema. A feature whose type is replaced starts afresh."""
        past = self.schema.copy() if self.schema.retypes(growth) else None
        self.schema.extend(growth)
        if past is not None:
            self.drop(past)

    def admit(self) -> None:
        """Bring all the schema's features and classes into use, without a row."""
        self.vocabulary.admit(self.schema)
        self._tuned_for = (-1, -1)
        self.make_room()
        self.settle()

    def make_room(self) -> None:
        """Grow the arrays to fit any new slots and classes."""
        slots, classes = len(self.vocabulary.names), len(self.schema.classes)
        (head_room, slot_room), table = self.room, self.vocabulary.table
        if (slots, classes) == self._tuned_for and self.heads <= head_room:
            return
        if table.spare >= slot_room or self.heads > head_room:
            room = slot_room - 1
            if table.spare > room:
                most = table.most_named + table.buckets
                most += table.most_named * (table.spare > most)
                room = max(table.spare, min(room * 3 // 2, most))
            self._set_room(max(self.heads, head_room), room)
            self._resize_monitors(self.monitors)
        self.tune()

    def settle(self) -> None:
        """Bring into use the slots of features that no row has had a cell for."""
        self.clock["slots"] = self.vocabulary.table.spare

    def tune(self) -> None:
        """Recompute all that follows from the settings and the names."""
        settings, vocabulary = self.schema.settings, self.vocabulary
        reference, threshold = PINNED if self.pinned else AUTOMATIC, settings.threshold
        if settings.reference is not None:
            reference = GIVEN
            self._set_reference(settings.reference)
        first, positive = min(len(vocabulary.names), 2), self._positive() if self.many else -1
        cut = math.log(threshold / (1 - threshold))
        self.task = Task(self.many, float(settings.bias), positive, cut)
        self.options = MonitorOptions(
            reference=reference,
            plane=vocabulary.field_slots[:first].tolist() == list(range(first)),
            sensitivity=float(settings.drift_sensitivity),
            shown=max(positive, 0),
            watched_slots=self.rule.watched_slots,
        )
        self._tuned_for = (len(vocabulary.names), len(self.schema.classes))

    def update_angles(self) -> None:
        """Bring the direction and the angles up to date."""
        watch = self.monitors.watch
        self.kernels.direction(self.rule.state, self.monitors.slots, watch.direction, watch.biases)
        self.monitors.find_angles(self.options)

    def formula(self) -> Formula:
        return self.rule.formula(*self.direction())

    def direction(self) -> tuple[Floats, Floats]:
        """All the weights, [heads, slots], and the biases."""
        heads, slots = int(self.clock["heads"]), int(self.clock["slots"])
        weights, biases = np.zeros((heads, slots + WIDTH)), np.zeros(heads)
        self.kernels.direction(self.rule.state, slots, weights, biases)
        return weights[:, :slots], biases

    def nbytes(self) -> int:
        return self.rule.nbytes() + table_bytes(int(self.clock["heads"]), int(self.clock["slots"]))

    def warnings(self) -> list[tuple[str, str]]:
        """Codes, with their sentences."""
        settings, limits = self.schema.settings, self.schema.limits
        hashing = self.vocabulary.sizes["buckets_at"] >= 0
        if self.rule.full:
            effect = "new words, values and classes get no weights"
        elif hashing and limits.max_features == affordable_features(settings, limits):
            effect = "new words and values share their weights"
        else:
            return [("feature_limit", self._why_hashing())] if hashing else []
        sentence = (
            f"The model has stopped growing at its limit of {limits.max_bytes:,} bytes"
            f" (--max-model-bytes), so {effect}; the rest goes on learning. To free room,"
            " `ignore` a feature that is new on every row."
        )
        return [("byte_limit", sentence)]

    def _why_hashing(self) -> str:
        counts, names = self.vocabulary.term_counts[FIRST_COUNTER:], self.schema.names
        largest = Counter(name.partition(".")[0] for name in names)
        for place in np.flatnonzero(counts).tolist():
            largest[names[place]] += int(counts[place])
        most = "".join(
            f" {quoted(name)} has {count:,} of them."
            for name, count in largest.most_common(1)
            if count > 1
        )
        return (
            f"The model has room for {self.schema.limits.max_features:,} names (--max-features),"
            f" and some new ones now share their weights.{most} To free room, `ignore` a feature"
            " whose keys or values are ids."
        )

    def drop(self, past: Schema, heads: Sequence[int] = ()) -> None:
        """Free these heads, and the features that have been ignored or retyped since `past`."""
        kept = [head for head in range(self.clock["heads"]) if head not in heads]
        self.vocabulary, slots = pruned(self.vocabulary, past, self.schema)
        unnamed = np.arange(self.vocabulary.table.spare - len(slots), 0, -1, dtype=np.int32)
        slots = np.append(slots, self.clock["slots"] - unnamed).astype(np.int32)
        if not heads and np.array_equal(slots, np.arange(self.clock["slots"])):
            return
        self.clock["heads"], self.clock["slots"] = len(kept), len(slots)
        self.clock["longest"] = min(self.clock["longest"], len(slots) + 1)
        self.rule.keep(kept, slots)
        self.monitors.keep(kept, slots)
        self.tune()

    def change(self, settings: Settings, reference: Reference | str | UnsetType) -> None:
        window = self.schema.settings.window
        self.schema.change(settings)
        self.rule.tune(settings)
        if settings.window != window:
            self._resize_monitors(self.monitors)
        if reference is not UNSET:
            self.pinned = reference == "current"
        if reference == "current":
            self.update_angles()
            self.monitors.pin()
        self.tune()

    def load_rule(self, clock: tuple[int, ...], arrays: Named) -> None:
        """Replace the rule by a saved one. The monitors are left for the caller to replace."""
        self._start_rule()
        self.rule.state.clock[0] = clock
        self._set_room(max(self.heads, int(self.clock["heads"])), self.vocabulary.table.spare)
        self.rule.load(arrays)

    def rewind(self, past: "Engine", removed: Sequence[int] = ()) -> None:
        """Go back to what `past` had learned, keeping the schema, the settings and the history.

        `removed` are those of its heads whose classes have been removed since.
        """
        undone, names = self.monitors, self.vocabulary.names
        self.vocabulary = Vocabulary(self.schema.limits, self.started)
        self.vocabulary.restore(*past.vocabulary.saved(), past.vocabulary.term_counts)
        self.load_rule(past.rule.state.clock.item(), past.rule.arrays())
        self._resize_monitors(past.monitors)
        self.settle()
        self.drop(past.schema, removed)
        self.admit()
        slot_of, pinned = self.vocabulary.slot_of, None
        if self.pinned:
            kept = [slot for slot, name in enumerate(names) if name in slot_of]
            pinned = kept, [slot_of[names[slot]] for slot in kept]
        self.monitors.keep_history_of(undone, pinned)
        self.tune()

    def _start_rule(self) -> None:
        settings, clock = self.schema.settings, np.zeros(1, CLOCK)
        self.rule: Rule = RULES[settings.rule].load()(
            settings, clock, budget_of(settings, self.schema.limits)
        )
        self.clock: np.void = clock[0]

    def _set_room(self, heads: int, slots: int) -> None:
        self.room = max(heads, 1), (slots // WIDTH + 1) * WIDTH
        self.rule.make_room(*self.room)

    def take_weights(self, other: "Engine", old_slots: Slots) -> None:
        """Take over the rule and vocabulary of an engine with this schema, and keep the monitors.

        `old_slots` has, for each of its slots, the same name's slot here, or −1.
        """
        room = max(self.room[0], other.room[0]), max(self.room[1], other.room[1])
        monitors = self.monitors.copied(self.rule, self.schema.settings, *room)
        self.clock["heads"], self.clock["slots"] = other.clock["heads"], other.clock["slots"]
        monitors.move_slots(old_slots)
        self.rule, self.clock, self.vocabulary = other.rule, other.clock, other.vocabulary
        self.room = other.room
        self._resize_monitors(monitors)
        # This is dated by the rule's age.
        self.monitors.watch.presence[:] = other.monitors.watch.presence
        self.admit()

    def _resize_monitors(self, monitors: Monitors) -> None:
        self.monitors = monitors.copied(self.rule, self.schema.settings, *self.room)

    def _positive(self) -> int:
        positive = self.schema.settings.positive
        keys = [class_key(name) for name in self.schema.classes]
        return keys.index(class_key(positive)) if positive and class_key(positive) in keys else -1

    def _set_reference(self, reference: Reference) -> None:
        vector, vocabulary = self.monitors.watch.reference, self.vocabulary
        values = reference if isinstance(reference, list) else list(reference.values())
        largest = max(map(abs, values), default=0) or 1.0
        if isinstance(reference, list):
            slots = [*vocabulary.field_slots.tolist(), *range(len(vocabulary.names), self.started)]
        else:
            slots = [vocabulary.slot_of.get(name, -1) for name in reference]
        vector[:] = 0.0
        for slot, value in zip(slots, values, strict=False):
            if 0 <= slot < len(vector):
                vector[slot] = value / largest


_SLOT_BYTES = 320
_HEAD_AND_SLOT_BYTES = 12
_FEWEST_FEATURES = 16


def table_bytes(heads: int, slots: int) -> int:
    return slots * (_SLOT_BYTES + heads * _HEAD_AND_SLOT_BYTES)


def affordable_features(settings: Settings, limits: Limits) -> int:
    # There is a hash bucket for every four names.
    each = table_bytes(_most_heads(settings, limits), 5) / 4
    return max(int(limits.max_bytes / 2 / each), _FEWEST_FEATURES)


def fitted(settings: Settings, limits: Limits) -> Limits:
    most = min(limits.max_features, affordable_features(settings, limits))
    return msgspec.structs.replace(limits, max_features=most)


def budget_of(settings: Settings, limits: Limits) -> Budget:
    heads = _most_heads(settings, limits)
    tables = table_bytes(heads, limits.max_features * 5 // 4)
    return Budget(
        max(limits.max_bytes - tables, limits.max_bytes // 2),
        heads,
        limits.edition,
    )


def _most_heads(settings: Settings, limits: Limits) -> int:
    if settings.classes == "open":
        return min(limits.max_classes, MOST_CLASSES)
    return len(settings.classes or ()) if settings.many else 1
