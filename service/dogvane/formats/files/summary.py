"""What was inferred from a file, in lines for people."""

from typing import get_args

from dogvane.errors import quoted
from dogvane.features.remarks import look_alikes
from dogvane.formats.files.formats import unit_of
from dogvane.formats.files.label_column import LabelColumn
from dogvane.formats.files.names import listed
from dogvane.formats.files.source import Source
from dogvane.formats.files.task import Findings, Task
from dogvane.samples.batch import FeatureType
from dogvane.samples.labels import class_key

_ENCODINGS = {"cp1252": "Windows-1252", "utf-8-sig": "UTF-8", "ascii": "UTF-8"}
_MOST_NOTES = 20


def describe(source: Source, task: Task, found: Findings) -> tuple[list[str], list[str]]:
    """A summary, and the notes that deserve a look."""
    rows = task.spool.rows
    form = [found.form]
    if unit_of(found.form) == "line":
        form.append(_ENCODINGS.get(source.encoding, source.encoding.upper()))
    if source.compression:
        form.append(source.compression)
    summary = [f"{rows:,} row{'s' * (rows != 1)} ({', '.join(form)})"]
    for kind in get_args(FeatureType):
        if names := [name for name, other in found.types.items() if other == kind]:
            summary.append(f"{kind}: {listed(names)}")
    notes = _against_model(task, found) + found.notes
    if found.labels is not None:
        summary.append(f"label: {quoted(found.labels.name)}, {_classes(found.labels)}")
        notes = _of_labels(task, found.labels) + notes
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"and {len(notes) - _MOST_NOTES:,} more notes"]
    return summary, notes


def _classes(labels: LabelColumn) -> str:
    counts = labels.counts[: len(labels.values)]
    if labels.binary is not None:
        return f"binary, {counts[labels.binary == 1].sum():,} positive"
    shown = [f"{quoted(v, 40)} {n:,}" for v, n in zip(labels.values[:10], counts, strict=False)]
    more = " …" if len(counts) > len(shown) else ""
    return f"{len(counts)} class{'es' * (len(counts) != 1)}: {', '.join(shown)}{more}"


def _of_labels(task: Task, labels: LabelColumn) -> list[str]:
    notes, schema = [], task.schema
    if labels.skipped:
        notes.append(f"rows left out for want of a label: {labels.skipped:,}")
    if pair := look_alikes(labels.values):
        notes.append(f"the labels {quoted(pair[0])} and {quoted(pair[1])} are two classes")
    known = set(map(class_key, schema.classes))
    if known and (new := [value for value in labels.values if class_key(value) not in known]):
        notes.append(f"classes that are new to the model: {listed(new)}")
    positive = schema.settings.positive
    if positive and class_key(positive) not in known | set(map(class_key, labels.values)):
        notes.append(f"no row has the positive class, {quoted(positive)}")
    return notes


def _against_model(task: Task, found: Findings) -> list[str]:
    notes, known = [], task.known_names
    if absent := [name for name in known if name not in found.types]:
        notes.append(f"features of the model that the file lacks: {listed(absent)}")
    if task.labelled and task.schema.names:
        met = set(known)
        if new := [name for name in found.types if name not in met]:
            notes.append(f"features that are new to the model: {listed(new)}")
    return notes
