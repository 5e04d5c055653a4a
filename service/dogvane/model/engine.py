"""Keeps a model's schema, its vocabulary and its arrays in step with each other."""

import math

import numpy as np
from msgspec import UNSET, UnsetType

from dogvane.features.schema import Schema
from dogvane.features.vocabulary import Vocabulary
from dogvane.model import fold
from dogvane.model.arrays import Arrays, starting_weights
from dogvane.rules import layout
from dogvane.rules.layout import Tuning
from dogvane.samples.labels import class_key
from dogvane.samples.limits import Limits
from dogvane.settings import DEFAULT_ETA, Reference, Settings

_RULES = {"auto": layout.AUTO, "normalized": layout.NORMALIZED, "standard": layout.STANDARD}


class Engine:
    def __init__(self, settings: Settings, limits: Limits) -> None:
        self.schema = Schema(settings, limits)
        self.schema.check_reference(settings.reference)
        self.many = settings.many
        self.flipped = not self.many and self._positive() == 0
        """Whether the one head stands for the first of two classes."""
        self.started = len(starting_weights(settings)[0])
        """How many slots have a weight from the start."""
        self.pinned = False
        """Whether a patch made the weights of that moment the reference."""
        self.vocabulary = Vocabulary(limits.max_features, self.started)
        self.vocabulary.admit(self.schema)
        self.arrays = Arrays(settings, self.heads, self.vocabulary.table.spare)
        self.arrays.clock["heads"] = self.heads
        self.settle()
        self.tune()

    @property
    def classes(self) -> list[str]:
        """Their names, by the kernels' codes."""
        return self.schema.classes[::-1] if self.flipped else self.schema.classes

    @property
    def heads(self) -> int:
        return len(self.schema.classes) if self.many else 1

    def make_room(self) -> None:
        """For all that the vocabulary and the schema have gained."""
        slots, classes = len(self.vocabulary.names), len(self.schema.classes)
        if (slots, classes) == self._tuned_for and self.heads <= self.arrays.head_room:
            return
        arrays, table = self.arrays, self.vocabulary.table
        if table.spare >= arrays.slot_room or self.heads > arrays.head_room:
            room = arrays.slot_room - 1
            if table.spare > room:
                room = max(table.spare, min(room * 3 // 2, table.most_named + table.buckets))
            self.arrays = arrays.copied(self.schema.settings, self.heads, room)
        self.tune()

    def settle(self) -> None:
        """Bring into use the slots of features that no row has had a cell for."""
        self.arrays.clock["slots"] = self.vocabulary.table.spare

    def tune(self) -> None:
        """Work out again all that follows from the settings and the names."""
        settings, vocabulary = self.schema.settings, self.vocabulary
        anneal, threshold = settings.anneal, settings.threshold
        reference = layout.PINNED if self.pinned else layout.BY_WIDTH
        if settings.reference is not None:
            reference = layout.GIVEN
            self._aim(settings.reference)
        first = min(len(vocabulary.names), 2)
        self.tuning = Tuning(
            rule=_RULES[settings.rule],
            many=self.many,
            bias=float(settings.bias),
            eta=float(settings.eta or DEFAULT_ETA),
            anneal_after=float(anneal.after if anneal else 0),
            anneal_power=float(anneal.power if anneal else 0),
            anneal_floor=float(anneal.floor if anneal else 0),
            positive=self._positive() if self.many else -1,
            cut=math.log(threshold / (1 - threshold)),
            reference=reference,
            plane=vocabulary.field_slots[:first].tolist() == list(range(first)),
            sensitivity=float(settings.drift_sensitivity),
        )
        self._tuned_for = (len(vocabulary.names), len(self.schema.classes))

    def survey(self) -> np.ndarray:
        """Bring the direction and the angles up to date, and count the window's outcomes."""
        counts = np.zeros((4, 256), np.int64)
        fold.survey(self.arrays.learner, self.tuning, self.arrays.watch, counts)
        return counts

    def change(self, settings: Settings, reference: Reference | str | UnsetType) -> None:
        arrays = self.arrays
        self.schema.settings = settings
        if settings.window != len(arrays.watch.outcomes):
            self.arrays = arrays = arrays.copied(settings, arrays.head_room, arrays.slot_room - 1)
        if reference is not UNSET:
            self.pinned = reference == "current"
        if reference == "current":
            self.survey()
            used = np.s_[: arrays.clock["heads"], : arrays.clock["slots"]]
            weights = arrays.watch.anchor[used] = arrays.watch.direction[used]
            arrays.watch.turns[used[0], layout.ANCHORED] = weights.any(axis=1)
        self.tune()

    def rewind(self, past: "Engine") -> None:
        """Go back to what `past` had learned, keeping the schema, the settings and the history."""
        now, names = self.arrays, self.vocabulary.names
        self.vocabulary = Vocabulary(self.schema.limits.max_features, self.started)
        self.vocabulary.restore(*past.vocabulary.saved())
        self.vocabulary.admit(self.schema)
        arrays = past.arrays.copied(self.schema.settings, self.heads, self.vocabulary.table.spare)
        arrays.watch.life[:], arrays.watch.history[:] = now.watch.life, now.watch.history
        self.arrays = arrays
        self.settle()
        if self.pinned:
            heads = min(arrays.clock["heads"], now.clock["heads"])
            slot_of = self.vocabulary.slot_of
            kept = [slot for slot, name in enumerate(names) if name in slot_of]
            arrays.watch.anchor[:heads] = 0.0
            moved = [slot_of[names[slot]] for slot in kept]
            arrays.watch.anchor[:heads, moved] = now.watch.anchor[:heads, kept]
            arrays.watch.turns[:heads, layout.ANCHORED] = now.watch.turns[:heads, layout.ANCHORED]
        self.tune()

    def _positive(self) -> int:
        positive = self.schema.settings.positive
        keys = [class_key(name) for name in self.schema.classes]
        return keys.index(class_key(positive)) if positive and class_key(positive) in keys else -1

    def _aim(self, reference: Reference) -> None:
        vector, vocabulary = self.arrays.watch.reference, self.vocabulary
        values = reference if isinstance(reference, list) else list(reference.values())
        largest = max(map(abs, values), default=0) or 1.0
        if isinstance(reference, list):
            slots = [*vocabulary.field_slots.tolist(), *range(len(vocabulary.names), self.started)]
        else:
            slots = [vocabulary.slot_of.get(name, -1) for name in reference]
        vector[:] = 0.0
        for slot, value in zip(slots, values, strict=False):
            if slot >= 0:
                vector[slot] = value / largest
