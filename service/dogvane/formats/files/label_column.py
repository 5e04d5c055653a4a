"""Collects a file's labels, and decides from all of them whether they are binary or named."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dogvane.errors import quoted
from dogvane.formats.files.numbers import TRUTHS
from dogvane.formats.files.options import FileOptions, InvalidLine
from dogvane.samples.batch import Labels
from dogvane.samples.labels import Label, class_key
from dogvane.samples.layout import coded_labels
from dogvane.samples.values import MOST_LABELS, label_fault

_BINARY = {"1": 1, "0": 0, "-1": 0, **TRUTHS}
_LETTERS = ({"y": 1, "n": 0}, {"t": 1, "f": 0})
BINARY_WORDS = _BINARY | _LETTERS[0] | _LETTERS[1]
_NUMBER = re.compile(r"[-+−]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?", re.A)


class LabelColumn:
    def __init__(self, name: str, options: FileOptions, default: Label | None = None) -> None:
        """A row without a label takes the `default`, if there is one."""
        self.name = name
        self.default = None if default is None or options.skip_unlabelled else _whole(str(default))
        self.filler = 0
        """The code that stands in for a missing label: that of the default, if there is one."""
        self._optional = options.may_lack_labels or default is not None
        self.values: list[str] = []
        """Each label as it was first spelled."""
        self.counts = np.zeros(MOST_LABELS, np.int64)
        self.unlabelled = 0
        self.binary: NDArray[np.uint8] | None = None
        """Once settled as binary, what each of `values` stands for."""
        self._options = options
        self._lines: list[int] = []
        self._codes: dict[str, int] = {}

    def take(
        self, values: Sequence[str], codes: NDArray[np.int32], lines: NDArray[np.int64]
    ) -> NDArray[np.int16]:
        """Give each row a code that holds for the whole file, or −1 if it has no label.

        `codes` index `values`, which are this chunk's labels in order of first appearance.
        """
        places = np.full(len(values), -1, np.int16)
        for index in np.flatnonzero(np.bincount(codes)).tolist():
            if values[index].lower() not in self._options.missing_words:
                line = int(lines[(codes == index).argmax()])
                places[index] = self._code_of(_whole(values[index]), line)
        coded = places.take(codes)
        tally = np.bincount(coded + 1, minlength=MOST_LABELS + 1)
        self.counts += tally[1:]
        self.unlabelled += int(tally[0])
        if tally[0] and self.default is not None:
            self.filler = self._code_of(self.default, int(lines[coded.argmin()]))
            self.counts[self.filler] += tally[0]
        if tally[0] and not self._optional:
            raise InvalidLine(
                "the label is missing; if such rows have one class, give the model that"
                f" --default-label, or else pass {self._options.flag('skip_unlabelled')} to leave"
                f" them out, or {self._options.flag('not_missing', 'WORD')} if NA is a class",
                int(lines[coded.argmin()]),
                self.name,
            )
        return coded

    def settle(self, named: bool | None) -> None:
        """`named` says whether the model has named classes; None lets the labels decide."""
        if named:
            return
        keys = list(self._codes)
        written = set(keys) - ({class_key(self.default or "")} & _BINARY.keys())
        meanings = _BINARY | next((pair for pair in _LETTERS if pair.keys() >= written), {})
        strays = [code for code, key in enumerate(keys) if key not in meanings]
        three = named is None and {"-1", "0", "1"} <= set(keys)
        if not strays and not three:
            self.binary = np.array([meanings[key] for key in keys], np.uint8)
        elif named is False:
            raise self._fault(
                strays[0],
                "does not suit a binary model, which takes 1, true or yes, and 0, -1, false or no;"
                " mend it, or use a new model, with named classes",
            )
        else:
            self._refuse_strays()

    def labels(self, codes: NDArray[np.uint8]) -> Labels:
        if self.binary is not None:
            return Labels(self.binary.take(codes))
        return coded_labels(codes, self.values)

    def _code_of(self, value: str, line: int) -> int:
        if class_key(value) in self._codes:
            return self._codes[class_key(value)]
        fault = label_fault(value)
        if len(self.values) == MOST_LABELS:
            fault = (
                f"there are more than {MOST_LABELS} different labels, and a label must name a"
                f" class; choose another column with {self._options.flag('label', 'COLUMN')}"
            )
        if fault:
            raise InvalidLine(fault, line, self.name)
        self._codes[class_key(value)] = len(self.values)
        self.values.append(value)
        self._lines.append(line)
        return len(self.values) - 1

    def _refuse_strays(self) -> None:
        """Refuse a stray word among numbers, or among yes and no, lest it become a class."""
        numeric = [bool(_NUMBER.fullmatch(value)) for value in self.values]
        usual = [known or key in TRUTHS for known, key in zip(numeric, self._codes, strict=True)]
        counts = self.counts[: len(usual)]
        settle = "create the model with 'classes'"
        if not self._options.over_http:
            settle = "pass --classes open"
        for code, value in enumerate(self.values):
            if numeric[code] and not value.lstrip("-").isdigit():
                raise self._fault(
                    code,
                    "is not a class, but a measurement; choose another column with"
                    f" {self._options.flag('label', 'COLUMN')}, or {settle} if it is a name",
                )
        most = 0.5 if any(numeric) else 0.95
        if not all(usual) and sum(usual) > 1 and counts[usual].sum() > most * counts.sum():
            raise self._fault(
                usual.index(False),
                f"is unlike the other labels; mend it, or {settle} if it is a class of its own",
            )

    def _fault(self, code: int, reason: str) -> InvalidLine:
        label = f"the label {quoted(self.values[code])} {reason}"
        return InvalidLine(label, self._lines[code], self.name)


def _whole(label: str) -> str:
    """1.0, +1 and 1e0 are 1, as they are in JSON. Bare digits, such as 007, are left alone."""
    if label.isdigit() or not _NUMBER.fullmatch(label):
        return label
    number = float(label.replace(",", ".").replace("−", "-"))
    return str(int(number)) if number.is_integer() and abs(number) < 2**53 else label
