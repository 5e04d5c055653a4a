"""The summary and the notes that tell a user how a file was read."""

from typing import get_args

from dogvane.errors import quoted
from dogvane.features.notes import look_alikes
from dogvane.features.registry import type_of_strings
from dogvane.formats.files.columns import Column
from dogvane.formats.files.label_column import LabelColumn
from dogvane.formats.files.names import listed
from dogvane.formats.files.options import FileOptions
from dogvane.formats.files.source import Source
from dogvane.formats.files.task import SampleFile, Task
from dogvane.samples.batch import FeatureType
from dogvane.samples.labels import class_key

_MOST_NOTES = 20


def describe(source: Source, task: Task, file: SampleFile) -> tuple[list[str], list[str]]:
    """The lines of the summary, and the notes on what the user may want to check."""
    rows = task.spool.rows
    form = [file.form]
    if source.unit == "line":
        form.append(source.encoding.upper().replace("CP1252", "Windows-1252"))
    if source.compression:
        form.append(source.compression)
    summary = [f"{rows:,} row{'s' * (rows != 1)} ({', '.join(form)})"]
    for kind in get_args(FeatureType):
        if names := [name for name, other in file.types.items() if other == kind]:
            summary.append(f"{kind}: {listed(names)}")
    notes = _against_model(task, file) + file.how_read
    if file.labels is not None:
        summary.append(f"label: {quoted(file.labels.name)}, {_classes(file.labels)}")
        notes = _of_labels(task, file.labels) + notes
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
    if labels.unlabelled:
        fate = (
            "are not learned" if labels.default is None else f"take the default, {labels.default}"
        )
        fate = "are left out" if task.options.skip_unlabelled else fate
        notes.append(f"rows without a label {fate}: {labels.unlabelled:,}")
    if pair := look_alikes(labels.values):
        notes.append(f"the labels {quoted(pair[0])} and {quoted(pair[1])} are two classes")
    known = set(map(class_key, schema.classes))
    if known and (new := [value for value in labels.values if class_key(value) not in known]):
        notes.append(f"classes that are new to the model: {listed(new)}")
    positive = schema.settings.positive
    if positive and class_key(positive) not in known | set(map(class_key, labels.values)):
        notes.append(f"no row has the positive class, {quoted(positive)}")
    return notes


def _against_model(task: Task, file: SampleFile) -> list[str]:
    notes, known = [], task.known_names
    sent = [name for name in known if not task.schema.settings.is_derived(name)]
    if absent := [name for name in sent if name not in file.types]:
        notes.append(f"features of the model that the file lacks: {listed(absent)}")
    if task.labelled and task.schema.names:
        met = set(known)
        if new := [name for name in file.types if name not in met]:
            notes.append(f"features that are new to the model: {listed(new)}")
    return notes


def how_read(columns: list[Column], rows: int, options: FileOptions) -> list[str]:
    """Notes on the columns that were read in a way which the user might not expect."""
    numbers = [column for column in columns if column.kind == "number"]
    notes = []
    if commas := [column.name for column in numbers if column.mark == ","]:
        notes.append(f"the decimal mark is a comma in {listed(commas)}")
    if truths := [column.name for column in numbers if column.census["truth"]]:
        notes.append(f"true and yes are 1, and false and no are 0, in {listed(truths)}")
    if days := [column.name for column in columns if column.times.in_days]:
        notes.append(f"times are read as a spreadsheet's day numbers in {listed(days)}")
    for column in columns:
        if (form := column.times.form) and form != "YYYYMMDD":
            notes.append(f"times are read as {form} in {quoted(column.name)}")
    if durations := [column.name for column in numbers if column.census["duration"]]:
        notes.append(f"durations are read as seconds in {listed(durations)}")
    if with_units := [column for column in numbers if column.unit]:
        units = listed(list(dict.fromkeys(column.unit for column in with_units)))
        notes.append(f"the unit {units} is dropped in {listed([c.name for c in with_units])}")
    words = [column for column in columns if column.kind != "number" and not column.is_nested]
    if codes := [column for column in words if column.codes.example]:
        as_number = options.flag("type", f"{codes[0].name}=number")
        hint = "" if codes[0].census["word"] else f"; if they are quantities, pass {as_number}"
        names = listed([column.name for column in codes])
        notes.append(
            f"codes such as {quoted(codes[0].codes.example)} are categories in {names}{hint}"
        )
    guessed = [column for column in words if not (column.known or column in codes)]
    if mixed := [c.name for c in guessed if c.census["number"] > c.census["word"] / 10]:
        notes.append(f"numbers are mixed with words, and read as words, in {listed(mixed)}")
    if options.over_http:
        return notes  # Missing values differ in every body, so they are not worth a note.
    if empty := [column.name for column in columns if rows and column.census["missing"] == rows]:
        notes.append(f"there are no values in {listed(empty)}")
    if gaps := [column for column in columns if 0 < column.census["missing"] < rows]:
        count = sum(column.census["missing"] for column in gaps)
        missing = "1 value is" if count == 1 else f"{count:,} values are"
        notes.append(f"{missing} missing, in {listed([column.name for column in gaps])}")
    return notes


def not_times(name: str, cells: list[str]) -> list[str]:
    """A note on a column that is a time to the model, but whose cells are not times."""
    if not cells or type_of_strings(cells) == "time":
        return []
    return [
        f"{quoted(name)} is a time to the model, but {quoted(cells[0])} is learned as a category"
        " value; write it as 2026-03-01T22:15"
    ]
