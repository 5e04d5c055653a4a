"""Collects a file's labels, and decides from all of them whether they are binary or named."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dogvane.errors import quoted
from dogvane.formats.files.numbers import TRUTHS
from dogvane.formats.files.options import FileOptions, InvalidLine
from dogvane.samples.batch import Labels
from dogvane.samples.labels import class_key
from dogvane.samples.layout import coded_labels
from dogvane.samples.values import MOST_LABELS, label_fault

_BINARY = {"1": 1, "0": 0, "-1": 0, **TRUTHS}
_LETTERS = ({"y": 1, "n": 0}, {"t": 1, "f": 0})
_NUMBER = re.compile(r"[-+−]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?", re.A)


class LabelColumn:
    def __init__(self, name: str, options: FileOptions) -> None:
        self.name = name
        self.values: list[str] = []
        """Each label as it was first spelled."""
        self.counts = np.zeros(MOST_LABELS, np.int64)
        self.skipped = 0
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
        for index, given in enumerate(values):
            if given.lower() in self._options.missing_words:
                continue
            value = _whole(given)
            if class_key(value) not in self._codes:
                self._add(value, int(lines[(codes == index).argmax()]))
            places[index] = self._codes[class_key(value)]
        coded = places.take(codes)
        tally = np.bincount(coded + 1, minlength=MOST_LABELS + 1)
        self.counts += tally[1:]
        self.skipped += int(tally[0])
        if tally[0] and not self._options.skip_unlabelled:
            raise InvalidLine(
                f"the label is missing; pass {self._options.flag('skip_unlabelled')} to leave"
                f" such rows out, or {self._options.flag('not_missing', 'WORD')} if a word such"
                " as NA is a class",
                int(lines[coded.argmin()]),
                self.name,
            )
        return coded

    def settle(self, named: bool | None) -> None:
        """`named` says whether the model has named classes; None lets the labels decide."""
        if named:
            return
        keys = list(self._codes)
        meanings = next((pair for pair in _LETTERS if pair.keys() >= set(keys)), _BINARY)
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

    def _add(self, value: str, line: int) -> None:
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
